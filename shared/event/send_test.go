package event_test

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/event"
)

// script answers with each status in turn. For 0 the connection breaks.
type script struct {
	statuses   []int
	retryAfter string
}

func (s *script) RoundTrip(*http.Request) (*http.Response, error) {
	status := s.statuses[0]
	if s.statuses = s.statuses[1:]; status == 0 {
		return nil, errors.New("connection reset")
	}
	return &http.Response{StatusCode: status, Body: http.NoBody, Header: http.Header{"Retry-After": {s.retryAfter}, "Location": {"/login"}}}, nil
}

func TestSend(t *testing.T) {
	for name, tc := range map[string]struct {
		script
		delivered bool
		waits     time.Duration
	}{
		"accepted at once":           {script{[]int{202}, ""}, true, 0},
		"passing failures":           {script{[]int{0, 503, 404, 200}, ""}, true, 1400 * time.Millisecond},
		"a sink that asks for time":  {script{[]int{429, 200}, "7"}, true, 7 * time.Second},
		"one that asks for too much": {script{[]int{429, 200}, "9000"}, true, time.Minute},
		"a sink that stays down":     {script{[]int{500, 500, 500, 500, 500}, ""}, false, 3 * time.Second},
		"a final refusal":            {script{[]int{400}, ""}, false, 0},
		"a redirect":                 {script{[]int{302}, ""}, false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sender, err := event.NewSender("http://sink.invalid", &tc.script)
				require.NoError(t, err)
				began := time.Now()

				err = sender.Send(t.Context(), new(event.New("t", "s", began)))

				assert.Equal(t, tc.delivered, err == nil, err)
				assert.Empty(t, tc.statuses)
				assert.Equal(t, tc.waits, time.Since(began))
			})
		})
	}
}
