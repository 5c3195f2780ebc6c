package cluster

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/epilog-k8s/epilog/shared/fault"
)

// seats is an API server that takes a while over each request, and refuses those that it has no seat for.
type seats struct {
	count       int64
	takes       time.Duration
	refusesIn   string
	busy, drops atomic.Int64
}

func (s *seats) RoundTrip(*http.Request) (*http.Response, error) {
	if s.busy.Add(1) > s.count {
		s.busy.Add(-1)
		s.drops.Add(1)
		time.Sleep(time.Millisecond)
		return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Content-Type": {s.refusesIn}}, Body: http.NoBody}, nil
	}
	defer s.busy.Add(-1)
	time.Sleep(s.takes)
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func pass(ctx context.Context, g http.RoundTripper, path string) error {
	response, err := g.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestTheGateNarrowsToWhatIsServed(t *testing.T) {
	const burst, plain = 20, "text/plain; charset=utf-8"
	for _, tc := range []struct {
		name      string
		seats     int64
		refusesIn string
		pause     time.Duration
		// drops are those of a second burst.
		drops int64
	}{
		{"room for all", burst, plain, 0, 0},
		{"three seats", 3, plain, 0, 0},
		{"no seat, so that one at a time tries", 0, plain, 0, burst},
		{"long after", 3, plain, maxWidenings * widenEvery, burst - 3},
		{"storage that is not ready", 3, "application/json", 0, burst - 3},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &seats{count: tc.seats, takes: 100 * time.Millisecond, refusesIn: tc.refusesIn}
				g := newGate(server)
				for range 2 {
					server.drops.Store(0)
					var sending sync.WaitGroup
					for range burst {
						sending.Go(func() { assert.NoError(t, pass(t.Context(), g, podsPath)) })
					}
					sending.Wait()
					time.Sleep(tc.pause)
				}

				assert.Equal(t, tc.drops, server.drops.Load())
			})
		})
	}
}

func TestARequestBehindOneThatHangs(t *testing.T) {
	for _, tc := range []struct {
		name     string
		patience time.Duration
		path     string
		want     fault.Cause
	}{
		{"gives up", widenEvery / 2, podsPath, fault.Throttled},
		{"passes once the gate widens", 2 * widenEvery, podsPath, ""},
		{"or at once, if it is about epilog's state", time.Second, "/api/v1/namespaces/epilog/configmaps/epilog-workloadgc", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := newGate(&seats{count: 1}).(*gate)
				g.inFlight, g.served, g.throttled = 1, 1, time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), tc.patience)
				defer cancel()

				assert.Equal(t, tc.want, fault.CauseOf(pass(ctx, g, tc.path)))
			})
		})
	}
}

func TestCheckPassesAServerThatIsOnlyBusy(t *testing.T) {
	for status, usable := range map[int]bool{http.StatusOK: true, http.StatusTooManyRequests: true, http.StatusUnauthorized: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		client, err := New(&rest.Config{Host: server.URL})
		require.NoError(t, err)

		assert.Equal(t, usable, client.Check(t.Context()) == nil, "status %d", status)
		server.Close()
	}
}
