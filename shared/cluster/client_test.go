package cluster

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestCheckPassesAServerThatIsOnlyBusy(t *testing.T) {
	for status, usable := range map[int]bool{http.StatusOK: true, http.StatusTooManyRequests: true, http.StatusUnauthorized: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		client, err := New(&rest.Config{Host: server.URL})
		require.NoError(t, err)

		assert.Equal(t, usable, client.Check(t.Context()) == nil, "status %d", status)
		server.Close()
	}
}
