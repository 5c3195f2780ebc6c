package released

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/test/product"
)

// stores gives the number of events in each.
var stores = map[string]int{"recording": 24, "archive": 4}

func TestReplayPlansWhatTheReleasePlanned(t *testing.T) {
	t.Parallel()
	planned := func(t *testing.T, findings string) []finding {
		t.Helper()
		return slices.DeleteFunc(decodeLines[finding](t, findings), func(f finding) bool { return f.State != "planned" })
	}
	for store, events := range stores {
		t.Run(store, func(t *testing.T) {
			want := planned(t, readFile(t, format1(store+"-findings.jsonl")))
			require.NotEmpty(t, want)

			epilog := product.Run(t, "replay", format1(store), "--policy", format1("policy.yaml"), "-o", "json")

			require.Zero(t, epilog.Wait())
			assert.Contains(t, epilog.Stderr(), fmt.Sprintf("Replayed %d events", events))
			assert.ElementsMatch(t, want, planned(t, epilog.Stdout()))
		})
	}
}

func TestReplaySendsEveryStoredEventWhole(t *testing.T) {
	t.Parallel()
	for store, events := range stores {
		t.Run(store, func(t *testing.T) {
			files, err := filepath.Glob(filepath.Join(format1(store), "v1", "*", "*", "*.jsonl"))
			require.NoError(t, err)
			var want []string
			for _, file := range files {
				for _, e := range decodeLines[*cloudevents.Event](t, readFile(t, file)) {
					want = append(want, whole(e))
				}
			}
			require.Len(t, want, events)

			var mu sync.Mutex
			var got []string
			sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				e, err := cehttp.NewEventFromHTTPRequest(r)
				if assert.NoError(t, err) {
					mu.Lock()
					defer mu.Unlock()
					got = append(got, whole(e))
				}
			}))
			t.Cleanup(sink.Close)

			require.Zero(t, product.Run(t, "replay", format1(store), "--to", sink.URL, "--rate", "1000").Wait())

			mu.Lock()
			defer mu.Unlock()
			assert.ElementsMatch(t, want, got)
		})
	}
}

// whole prints an event's attributes, in a fixed order, and its data.
func whole(e *cloudevents.Event) string { return e.Context.String() + string(e.Data()) }
