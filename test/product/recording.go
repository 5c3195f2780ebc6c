package product

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/test/controlplane"
)

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)

// Replay is a scenario for a function: the recordings in examples, and what it should make of them.
type Replay struct {
	Name string
	Args []string
	// Changes are as Inline.Changes gives them, without repeats. Writes are as APIServer.Writes does.
	Changes, Writes []string
}

// Run posts each mode's recording to the function, while an API server goes through what was recorded.
func (r Replay) Run(t *testing.T, run func(ctx context.Context, args []string) error) {
	for _, mode := range []string{"resource-mode", "reference-mode"} {
		t.Run(r.Name+" in "+mode, func(t *testing.T) {
			history := map[string][]event.Event{}
			for _, e := range recorded(t, "resource-mode") {
				history[e.Subject()] = append(history[e.Subject()], e)
			}
			api := NewAPIServer(t, nil)
			function := StartInline(t, run, nil, append([]string{"--kubeconfig", api.Kubeconfig, "-n", "team-a", "--min-age", "1d"}, r.Args...)...)

			for _, e := range recorded(t, mode) {
				happened := history[e.Subject()][0]
				history[e.Subject()] = history[e.Subject()][1:]
				api.store(happened.Data(), strings.HasSuffix(happened.Type(), ".delete"))
				require.Equal(t, Accepted, function.Post(e), e.Subject())
			}
			require.Equal(t, Accepted, function.Post(recorded(t, "ping")[0]))
			require.NoError(t, function.Stop())

			assert.ElementsMatch(t, r.Changes, slices.Compact(slices.Sorted(slices.Values(function.Changes()))))
			assert.ElementsMatch(t, r.Writes, api.Writes())
		})
	}
}

// recorded returns a recording, moved in time so that it began an hour ago.
func recorded(t *testing.T, name string) []event.Event {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(controlplane.Root(), "examples", name+".jsonl"))
	require.NoError(t, err)
	var events []event.Event
	for line := range bytes.Lines(text) {
		e, err := event.FromJSON(line)
		require.NoError(t, err)
		events = append(events, e)
	}
	shift := time.Since(events[0].Time()) - time.Hour
	for i, e := range events {
		events[i].DataEncoded = timestamp.ReplaceAllFunc(e.Data(), func(text []byte) []byte {
			at, err := time.Parse(time.RFC3339, string(text))
			require.NoError(t, err)
			return at.Add(shift).AppendFormat(nil, time.RFC3339)
		})
	}
	return events
}
