package cluster_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/epilog-k8s/epilog/shared/cluster"
)

func TestNowFollowsTheAPIServer(t *testing.T) {
	for _, skew := range []time.Duration{0, -10 * time.Minute, time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
			}))
			defer server.Close()
			client, err := cluster.New(&rest.Config{Host: server.URL})
			require.NoError(t, err)

			assert.Eventually(t, func() bool {
				return client.Check(t.Context()) == nil && (time.Until(client.Now())-skew).Abs() < 5*time.Second
			}, time.Minute, time.Millisecond)
		})
	}
}
