package view_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/snapshot"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestTypedReads(t *testing.T) {
	pod := fixture.Object(fixture.Pod("p").Group("g", 1)).(*object.Pod)
	saved := snapshot.New(pod)

	got, err := view.Get[*object.Pod](t.Context(), saved, pod.Ref())
	require.NoError(t, err)
	assert.Same(t, pod, got)
	found, err := view.Find[*object.Pod](t.Context(), saved, kueue.PodsByGroup, pod.Namespace, "g")
	require.NoError(t, err)
	assert.Equal(t, []*object.Pod{pod}, found)

	const wrongType = "Pod team-a/p is not a *object.Workload"
	_, err = view.Get[*object.Workload](t.Context(), saved, pod.Ref())
	assert.EqualError(t, err, wrongType)
	_, err = view.Find[*object.Workload](t.Context(), saved, kueue.PodsByGroup, pod.Namespace, "g")
	assert.EqualError(t, err, wrongType)

	_, err = view.Get[*object.Pod](t.Context(), snapshot.New(), pod.Ref())
	assert.Equal(t, fault.NotSaved, fault.CauseOf(err))
	_, err = view.Find[*object.Pod](t.Context(), snapshot.New(), kueue.PodsByGroup, pod.Namespace, "g")
	assert.Equal(t, fault.NotSaved, fault.CauseOf(err))
}

func TestKnowingAnswersForOneObjectOnly(t *testing.T) {
	known, other := fixture.Object(fixture.Pod("known")), fixture.Object(fixture.Pod("other"))
	v := view.Knowing(snapshot.New(other), known)
	for _, want := range []object.Object{known, other} {
		got, err := v.Get(t.Context(), want.Header().Ref())
		require.NoError(t, err)
		assert.Same(t, want, got)
	}
}
