package chart

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

var alertsFile = filepath.Join(chartDir, "alerts.yaml")

func TestAlertRules(t *testing.T) {
	_, err := run(t, tool(t, "promtool"), "check", "rules", "--lint-fatal", alertsFile)
	require.NoError(t, err)
	_, err = run(t, tool(t, "promtool"), "test", "rules", "testdata/alerts.yaml")
	require.NoError(t, err)
}

// requireAlertedMetrics checks that a process serves each metric that an alert reads.
func requireAlertedMetrics(t *testing.T, address string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	served, err := io.ReadAll(response.Body)
	require.NoError(t, err)

	alerts, err := os.ReadFile(alertsFile)
	require.NoError(t, err)
	for _, metric := range regexp.MustCompile(`epilog_\w+`).FindAllString(string(alerts), -1) {
		require.Contains(t, string(served), "\n"+metric+"{")
	}
}
