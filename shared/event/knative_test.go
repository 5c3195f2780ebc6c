package event_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

const (
	added   = "dev.knative.apiserver.resource.add"
	podData = `{"apiVersion":"v1","kind":"Pod","metadata":{"namespace":"a","name":"p"}}`
)

func recorded(t *testing.T, file string) []event.Event {
	t.Helper()
	text, err := os.ReadFile("../../examples/" + file)
	require.NoError(t, err)
	var events []event.Event
	for line := range bytes.Lines(text) {
		e, err := event.FromJSON(line)
		require.NoError(t, err)
		events = append(events, e)
	}
	return events
}

func hintOf(t *testing.T, e *event.Event) event.Hint {
	t.Helper()
	hint, ok, err := event.ParseHint(e)
	require.NoError(t, err)
	require.True(t, ok)
	return hint
}

func TestForObjectMatchesKnativesAdapter(t *testing.T) {
	events := recorded(t, "resource-mode.jsonl")
	require.Len(t, events, 73)
	for _, want := range events {
		identity, err := object.Identify(want.Data())
		require.NoError(t, err)
		got := event.ForObject(want.Source(), hintOf(t, &want).How, identity.APIVersion, identity.Ref, want.Data(), want.Time())
		require.NoError(t, got.Validate())
		got.SetID(want.ID())
		assert.Equal(t, want.String(), got.String())
	}
}

func TestBothModesTellOfTheSameChanges(t *testing.T) {
	changes := func(file string, carriesObjects bool) (all []string) {
		for _, e := range recorded(t, file) {
			hint := hintOf(t, &e)
			obj, err := hint.Payload()
			require.NoError(t, err)
			assert.Equal(t, carriesObjects, obj != nil)
			all = append(all, fmt.Sprint(hint.How, hint.Ref))
		}
		return all
	}
	assert.ElementsMatch(t, changes("resource-mode.jsonl", true), changes("reference-mode.jsonl", false))
}

func TestRecordedPingsAndDeadLetters(t *testing.T) {
	assert.Equal(t, event.PingType, recorded(t, "ping.jsonl")[0].Type())
	assert.Equal(t, "Pod team-a/trainer-0", hintOf(t, &recorded(t, "dead-letter.jsonl")[0]).Ref.String())
}

func TestNewEventsHaveTheirOwnIDs(t *testing.T) {
	first, second := event.New("t", "/s", fixture.Now), event.New("t", "/s", fixture.Now)
	assert.NotEqual(t, first.ID(), second.ID())
}

func TestHints(t *testing.T) {
	const attributes = `"apiversion":"v1","kind":"Pod","namespace":"a",`
	for name, tc := range map[string]struct {
		eventType, members string
		how                handler.EventType
		says               string
	}{
		"attributes alone":     {eventType: "dev.knative.apiserver.ref.delete", members: attributes + `"name":"p"`, how: handler.Deleted},
		"data alone":           {eventType: added, members: `"data":` + podData, how: handler.Added},
		"another source":       {eventType: "add", members: `"data":` + podData},
		"an unknown operation": {eventType: "dev.knative.apiserver.ref.", members: `"data":` + podData},
		"no object":            {eventType: added, members: `"data":null`, says: "it has no data"},
		"no kind":              {eventType: added, members: `"data":{"name":"p"}`, says: "lacks apiVersion or kind"},
		"other data":           {eventType: added, members: `"data":[]`, says: "not a Kubernetes object"},
		"a path for a name":    {eventType: added, members: attributes + `"name":"p/exec"`, says: "not an object's name"},
		"two objects":          {added, attributes + `"name":"q","data":` + podData, handler.Added, "different objects"},
		"a broken payload":     {added, attributes + `"name":"p","data":{"spec":1}`, handler.Added, "is not a Pod"},
	} {
		t.Run(name, func(t *testing.T) {
			e, err := event.FromJSON(with(`"type":"` + tc.eventType + `",` + tc.members))
			require.NoError(t, err)
			hint, ok, err := event.ParseHint(&e)
			assert.Equal(t, tc.how, hint.How)
			assert.Equal(t, tc.how != handler.Listed, ok)
			if ok {
				_, err = hint.Payload()
			}
			if tc.says != "" {
				require.ErrorContains(t, err, tc.says)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, ok, hint.Ref.String() == "Pod a/p")
		})
	}
}
