package cluster

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestNowFollowsTheAPIServer(t *testing.T) {
	for _, tc := range []struct {
		name        string
		status      int
		ahead, want time.Duration
	}{
		{"the same time", http.StatusOK, 0, 0},
		{"behind", http.StatusOK, -10 * time.Minute, -10 * time.Minute},
		{"ahead", http.StatusOK, time.Hour, time.Hour},
		{"in a refusal", http.StatusForbidden, -10 * time.Minute, -10 * time.Minute},
		{"but not a load balancer", http.StatusBadGateway, time.Hour, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Date", time.Now().Add(tc.ahead).UTC().Format(http.TimeFormat))
				w.WriteHeader(tc.status)
			}))
			defer server.Close()
			client, err := New(&rest.Config{Host: server.URL})
			require.NoError(t, err)

			assert.Equal(t, tc.status == http.StatusOK, client.Check(t.Context()) == nil)

			assert.WithinDuration(t, time.Now().Add(tc.want), client.Now(), time.Minute)
		})
	}
}

func TestRevisedSkew(t *testing.T) {
	const s = time.Second
	sent := time.Date(2026, time.June, 1, 12, 0, 0, 0, time.UTC)
	for _, tc := range []struct {
		name                         string
		known, dated, received, want time.Duration
	}{
		{"a first answer", 0, -600 * s, s, -601 * s},
		{"a slow first answer", 0, -600 * s, 30 * s, -630 * s},
		{"a slow first answer that the local clock would fit", 0, 10 * s, 30 * s, -20 * s},
		{"a quick answer after a slow one", -630 * s, -600 * s, s, -601 * s},
		{"a slow answer after a quick one", -601 * s, -600 * s, 30 * s, -601 * s},
		{"a date that lost a fraction of a second", -600*s + s/2, -600 * s, 0, -600*s + s/2},
		{"the server's clock was set back", -s, -600 * s, 30 * s, -630 * s},
		{"the server's clock was set forward", -s, 600 * s, s, 599 * s},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, revisedSkew(tc.known, sent, sent.Add(tc.dated), sent.Add(tc.received)))
		})
	}
}

func TestMonotonicCountsFromTheStart(t *testing.T) {
	for _, elapsed := range []time.Duration{0, time.Hour} {
		assert.Equal(t, started.Round(0).Add(elapsed), monotonic(started.Add(elapsed)))
	}
}
