package product

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Inline is a function that runs inside the test's own process.
type Inline struct {
	Endpoint
	// Stop does what SIGTERM would, and returns once the function has.
	Stop func() error

	logFile string
}

// StartInline runs a function's entry point on a free loopback port, and returns once it listens.
// It replaces the variables that would let the function reach anything of the developer's with env, given as NAME=value.
func StartInline(t *testing.T, run func(ctx context.Context, args []string) error, env []string, args ...string) *Inline {
	t.Helper()
	f := &Inline{Endpoint: Endpoint{tb: t}, logFile: filepath.Join(t.TempDir(), "log")}
	require.NoError(t, os.WriteFile(f.logFile, nil, 0o600))
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if prefix, _, _ := strings.Cut(name, "_"); prefix == "EPILOG" || prefix == "K" || prefix == "OTEL" {
			t.Setenv(name, "")
		}
	}
	for _, variable := range append(env, LoggingTo(f.logFile, "info")) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}

	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, append([]string{"--listen", "127.0.0.1:0"}, args...)) }()
	f.Stop = sync.OnceValue(func() error { cancel(); return <-ended })
	t.Cleanup(func() { require.NoError(t, f.Stop()) })

	require.Eventually(t, func() bool { return len(ended) > 0 || listening.MatchString(f.Log()) }, Patience, time.Millisecond)
	require.Empty(t, ended, "the function ended at once")
	f.Address = listening.FindStringSubmatch(f.Log())[1]
	return f
}

// LoggingTo returns the variable that sends Knative's logger to a file.
func LoggingTo(file, level string) string {
	zap := fmt.Sprintf(`{"level":%q,"outputPaths":[%q]}`, level, file)
	return fmt.Sprintf(`K_LOGGING_CONFIG={"zap-logger-config":%q}`, zap)
}

// Log returns what has been logged so far.
func (f *Inline) Log() string {
	f.tb.Helper()
	text, err := os.ReadFile(f.logFile)
	require.NoError(f.tb, err)
	return string(text)
}

// Changes returns each log line about a change as "applied release Pod/failed Replaced".
func (f *Inline) Changes() []string {
	f.tb.Helper()
	var changes []string
	for text := range strings.Lines(f.Log()) {
		var line struct{ State, Action, Kind, Name, Reason string }
		require.NoError(f.tb, json.Unmarshal([]byte(text), &line), "the log has %q", text)
		if line.Action != "" && line.Action != "none" {
			changes = append(changes, fmt.Sprintf("%s %s %s/%s %s", line.State, line.Action, line.Kind, line.Name, line.Reason))
		}
	}
	return changes
}
