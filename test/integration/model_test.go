package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/epilog-k8s/epilog/shared/cluster"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/memory"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// effects is all that a later decision could notice of an operation.
type effects struct {
	Exists, Deleting, Finished bool
	Finalizers                 []string
	Label, Node                string
	Gates                      int
}

func effectsOn(obj object.Object) effects {
	if obj == nil {
		return effects{}
	}
	head := obj.Header()
	seen := effects{Exists: true, Deleting: head.Deleting(), Finalizers: append([]string{}, head.Finalizers...), Label: head.Labels["team"]}
	switch obj := obj.(type) {
	case *object.Pod:
		seen.Node, seen.Gates = obj.Spec.NodeName, len(obj.Spec.Gates)
	case *object.Workload:
		seen.Finished = obj.Finished()
	}
	return seen
}

// Previews, replay and the fake cluster rest on package memory's model of writes.
func TestTheModelOfWritesAgreesWithTheAPIServer(t *testing.T) {
	const ours, theirs = "example.com/ours", "example.com/theirs"
	s := newScene(t)
	config, err := clientcmd.BuildConfigFromFlags("", s.tap.Kubeconfig)
	require.NoError(t, err)
	client, err := cluster.New(config)
	require.NoError(t, err)
	release, gated := handler.Patch{RemoveFinalizer: ours}, fixture.Pod("ungated").Gated()

	for _, tc := range []struct {
		given fixture.Builder
		op    handler.Op
	}{
		{fixture.Workload("released").Finalizers(ours, theirs), release},
		{fixture.Workload("still-held").Finalizers(ours, theirs).Deleting(), release},
		{fixture.Workload("let-go").Finalizers(ours).Deleting(), release},
		{fixture.Workload("deleted").Finalizers(), handler.Delete{}},
		{fixture.Workload("deleted-but-held").Finalizers(theirs), handler.Delete{}},
		{fixture.Workload("finished").Reserved(), handler.SetCondition{Type: object.FinishedCondition, Why: handler.Because("Done", "done")}},
		{fixture.Workload("labelled"), handler.Patch{Labels: map[string]*string{"team": new("a")}}},
		{fixture.Workload("unlabelled").Label("team", "a"), handler.Patch{Labels: map[string]*string{"team": nil}}},
		{fixture.PlainPod("ended-and-let-go").Finalizers(ours).Failed().Deleting(), release},
		{fixture.PlainPod("running-and-released").Finalizers(ours).Deleting(), release},
		{fixture.PlainPod("running-and-deleted"), handler.Delete{}},
		{fixture.PlainPod("ended-and-deleted").Succeeded(), handler.Delete{}},
		{gated, handler.Patch{RemoveGate: fixture.Object(gated).(*object.Pod).Spec.Gates[0].Name}},
	} {
		ref := fixture.Object(tc.given).Header().Ref()
		ref.Namespace = s.Namespace
		s.create(tc.given)
		before, err := client.Get(t.Context(), ref)
		require.NoError(t, err)

		_, err = client.Apply(t.Context(), before, tc.op)
		require.NoError(t, err, ref.Name)

		after, err := client.Get(t.Context(), ref)
		require.True(t, err == nil || fault.Is(err, fault.Gone), err)
		assert.Equal(t, effectsOn(after), effectsOn(memory.After(before, tc.op, time.Now())), ref.Name)
	}
}
