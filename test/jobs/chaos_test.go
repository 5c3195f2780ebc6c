package jobs

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
	"github.com/epilog-k8s/epilog/test/stage"
)

func TestReplicasKilledAtRandomCountExactly(t *testing.T) {
	const pods, parallelism = 2000, 100
	ctx := t.Context()
	cluster, err := controlplane.Start(ctx, controlplane.Options{Workloads: controlplane.NoKueue})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Stop()) })
	s, err := stage.New(ctx, cluster.Client, "chaos")
	require.NoError(t, err)
	kubelet, err := cluster.StartInstantKubelet(ctx, s.Namespace)
	require.NoError(t, err)

	start := func() *product.Process {
		return product.Start(t, "run", "--kubeconfig", cluster.Kubeconfig, "-n", s.Namespace, "--handlers", "jobrunner", "--apply", "--sweep-every", "10s")
	}
	replicas := []*product.Process{start(), start(), start()}
	built := fixture.Job("big")
	spec := &built.Job.Spec
	spec.ManagedBy, spec.CompletionMode = new(batch.RunnerName), new(batchv1.IndexedCompletion)
	spec.Completions, spec.Parallelism = new(int32(pods)), new(int32(parallelism))
	require.NoError(t, s.Create(ctx, built))

	// Kills follow progress, not the clock, so that a slow machine sees as many.
	var job batchv1.Job
	random, kills, nextKill := rand.New(rand.NewPCG(1, 2)), 0, 0
	for moved, last := time.Now(), 0; job.Status.CompletionTime == nil; time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond) {
		require.NoError(t, cluster.Client.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: "big"}, &job))
		if started := kubelet.Started(); started > last {
			moved, last = time.Now(), started
		}
		require.Less(t, time.Since(moved), product.Patience, "the Job is stuck at %+v", job.Status)
		if victim := random.IntN(len(replicas)); last >= nextKill {
			replicas[victim].Kill()
			replicas[victim], kills, nextKill = start(), kills+1, last+1+random.IntN(100)
		}
	}
	runs := kubelet.Stop()
	t.Logf("%d kills", kills)

	assert.Greater(t, kills, 5)
	assert.Equal(t, "0-1999", job.Status.CompletedIndexes)
	assert.EqualValues(t, pods, job.Status.Succeeded)
	assert.Zero(t, job.Status.Failed)
	assert.Equal(t, pods, runs.Pods, "an index ran twice")
	assert.Len(t, runs.ByIndex, pods)
	assert.LessOrEqual(t, runs.Peak, parallelism)
	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		var left corev1.PodList
		require.NoError(c, cluster.Client.List(ctx, &left, client.InNamespace(s.Namespace)))
		require.Equal(c, pods, len(left.Items), "a pod that was never admitted is left") //nolint:testifylint // Len would print them all
		for _, pod := range left.Items {
			require.Empty(c, pod.Finalizers, pod.Name)
		}
	}, product.Patience, time.Second)
}
