package product

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// Delivery is a scenario for a function: one event about an object, and what the function should make of it.
type Delivery struct {
	Name string
	Args []string
	// About is the object that was updated. The API server has it and the Others.
	About  fixture.Builder
	Others []fixture.Builder
	// Changes and Writes are as in a Replay.
	Changes, Writes []string
}

// Run posts the event to the function in each of ApiServerSource's modes.
func (d Delivery) Run(t *testing.T, run func(ctx context.Context, args []string) error) {
	for mode, e := range map[string]event.Event{
		"resource-mode": Resource(handler.Updated, d.About.API()), "reference-mode": Reference(handler.Updated, d.About.API()),
	} {
		t.Run(d.Name+" in "+mode, func(t *testing.T) {
			api := NewAPIServer(t, nil)
			for _, obj := range append(d.Others, d.About) {
				api.Put(fixture.JSON(obj))
			}
			function := StartInline(t, run, nil, append([]string{"--kubeconfig", api.Kubeconfig, "-n", fixture.Namespace}, d.Args...)...)

			require.Equal(t, Accepted, function.Post(e))
			require.NoError(t, function.Stop())

			assert.ElementsMatch(t, d.Changes, slices.Compact(slices.Sorted(slices.Values(function.Changes()))))
			assert.ElementsMatch(t, d.Writes, api.Writes())
		})
	}
}
