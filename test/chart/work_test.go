package chart

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/stage"
)

// work is a namespace with something for each handler to do.
type work struct {
	*stage.Stage
	pod, oldSlice, expired, orphan, untracked fixture.Builder
}

func leaveWork(t *testing.T, cluster *controlplane.Cluster, namespace string) work {
	t.Helper()
	s, err := stage.New(t.Context(), cluster.Client, namespace)
	require.NoError(t, err)
	elastic, ended := fixture.Job("elastic"), fixture.Job("ended").Complete()
	w := work{
		Stage:     s,
		pod:       fixture.Pod("deleted").Succeeded().Deleting(),
		oldSlice:  fixture.Slice("old", elastic).Reserved(),
		orphan:    fixture.Workload("orphan").For(fixture.Job("gone")).Reserved(),
		untracked: fixture.PlainPod("untracked").Finalizers(batch.TrackingFinalizer).ControlledBy(ended).Succeeded().Deleting(),
		// This reason and this check make workloadgc read beyond Workloads.
		expired: fixture.Workload("expired").For(ended).Finished("OutOfSync").Check("provisioning"),
	}
	newSlice := fixture.Slice("new", elastic).Replaces("old").FirstSlice("old").Reserved()
	require.NoError(t, s.Create(t.Context(), elastic, ended, w.pod, w.oldSlice, newSlice, w.expired, w.orphan, w.untracked))
	return w
}

func (w work) requireDone(t *testing.T) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		for _, b := range []fixture.Builder{w.pod, w.expired, w.untracked} {
			_, err := w.Get(t.Context(), b)
			assert.True(c, apierrors.IsNotFound(err), "%s is still there", b.API().GetName())
		}
		if orphan, err := w.Get(t.Context(), w.orphan); !apierrors.IsNotFound(err) { // it may have been collected too
			assert.Empty(c, orphan.GetFinalizers())
		}
		// Only a slice that was finished gets an Event, which takes a permission of its own.
		var events corev1.EventList
		require.NoError(c, w.Client.List(t.Context(), &events, client.InNamespace(w.Namespace), client.MatchingFields{"involvedObject.name": "old"}))
		assert.NotEmpty(c, events.Items)
	})
}

// requireOutOfReach checks that the work is still there, and that no account of the release could do it.
func (w work) requireOutOfReach(t *testing.T, r release) {
	t.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte(`{}`))
	for _, b := range []fixture.Builder{w.pod, w.oldSlice, w.expired} {
		obj, err := w.Get(t.Context(), b)
		require.NoError(t, err)
		for _, account := range r.of("ServiceAccount").names() {
			c := r.clientOf(t, account)
			for verb, err := range map[string]error{
				"create":       c.Create(t.Context(), obj),
				"update":       c.Update(t.Context(), obj),
				"patch":        c.Patch(t.Context(), obj, patch),
				"patch status": c.Status().Patch(t.Context(), obj, patch),
				"delete":       c.Delete(t.Context(), obj),
			} {
				assert.True(t, apierrors.IsForbidden(err), "%s: %s %s: %v", account, verb, obj.GetName(), err)
			}
		}
	}
}
