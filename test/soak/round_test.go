package soak

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
	"github.com/epilog-k8s/epilog/test/stage"
)

// round is a cast in a namespace of its own.
type round struct {
	*stage.Stage
	cast
	t        *testing.T
	cluster  *controlplane.Cluster
	deadline time.Time
	// lookAlikes has the resourceVersion that each must keep.
	lookAlikes map[fixture.Builder]string
	podsRun    int
	completed  bool
}

func beginRound(t *testing.T, cluster *controlplane.Cluster, number int) *round {
	t.Helper()
	namespace, err := stage.New(t.Context(), cluster.Client, fmt.Sprintf("soak-%d", number))
	require.NoError(t, err)
	r := &round{Stage: namespace, cast: newCast(number), t: t, cluster: cluster, lookAlikes: map[fixture.Builder]string{}}
	for _, b := range r.all {
		require.NoError(t, r.Create(t.Context(), b))
		if b != r.job && !slices.Contains(r.vanishing, b) {
			obj, err := r.Get(t.Context(), b)
			require.NoError(t, err)
			require.Equal(t, b.API().GetFinalizers(), obj.GetFinalizers(), "finalizers of the look-alike %s", obj.GetName())
			r.lookAlikes[b] = obj.GetResourceVersion()
		}
	}
	r.deadline = time.Now().Add(product.Patience)
	return r
}

// advance plays the kubelet, and reports whether all due work is done.
func (r *round) advance() (done bool) {
	r.t.Helper()
	r.completed = r.completed || r.runJob()
	r.vanishing = slices.DeleteFunc(r.vanishing, func(b fixture.Builder) bool {
		_, err := r.Get(r.t.Context(), b)
		require.NoError(r.t, client.IgnoreNotFound(err))
		return err != nil
	})
	if time.Now().After(r.deadline) {
		require.True(r.t, r.completed, "the Job in %s has completed", r.Namespace)
		require.Empty(r.t, r.vanishing, "left in %s", r.Namespace)
	}
	return r.completed && len(r.vanishing) == 0
}

func (r *round) runJob() (completed bool) {
	r.t.Helper()
	ctx, name := r.t.Context(), r.job.Job.Name
	var pods corev1.PodList
	require.NoError(r.t, r.Client.List(ctx, &pods, client.InNamespace(r.Namespace), client.MatchingLabels{batchv1.JobNameLabel: name}))
	for _, pod := range pods.Items {
		if pod.Status.Phase == corev1.PodPending && len(pod.Spec.SchedulingGates) == 0 {
			require.NoError(r.t, r.cluster.Bind(ctx, r.Namespace, pod.Name))
			require.NoError(r.t, r.cluster.SetPhase(ctx, r.Namespace, pod.Name, corev1.PodSucceeded))
			r.podsRun++
		}
	}

	var job batchv1.Job
	require.NoError(r.t, r.Client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: name}, &job))
	if job.Status.CompletionTime == nil {
		return false
	}
	require.EqualValues(r.t, jobSize, job.Status.Succeeded, "pods counted in %s", r.Namespace)
	require.Equal(r.t, jobSize, r.podsRun, "pods run in %s", r.Namespace)
	return true
}

// end checks the look-alikes and empties the namespace, so that the cluster does not grow either.
func (r *round) end() {
	r.t.Helper()
	ctx := r.t.Context()
	var held []client.Object
	for b, version := range r.lookAlikes {
		obj, err := r.Get(ctx, b)
		require.NoError(r.t, err, "a look-alike is gone")
		require.Equal(r.t, version, obj.GetResourceVersion(), "the look-alike %s was written to", obj.GetName())
		if len(obj.GetFinalizers()) > 0 {
			held = append(held, obj)
		}
	}
	for _, obj := range held {
		require.NoError(r.t, client.IgnoreNotFound(r.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))
	}
	for _, kind := range []client.Object{&kueueapi.Workload{}, &corev1.Pod{}, &batchv1.Job{}} {
		require.NoError(r.t, r.Client.DeleteAllOf(ctx, kind, client.InNamespace(r.Namespace), client.GracePeriodSeconds(0), client.PropagationPolicy("Background")))
	}
}
