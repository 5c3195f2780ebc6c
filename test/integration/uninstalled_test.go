package integration

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

func TestReleaseAfterKueueIsUninstalled(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, controlplane.V1beta1Stored)
	t.Run("the conversion webhook is gone", func(t *testing.T) { releasesWithoutConversion(sceneOn(t, cluster)) })
	t.Run("pods stay gated and Jobs suspended", func(t *testing.T) { namesWhatStaysStranded(sceneOn(t, cluster)) })
}

func (s *scene) release(flags ...string) *product.Process {
	return product.Run(s.t, append([]string{"release", "--kubeconfig", s.cluster.Kubeconfig, "--apply", "--yes"}, flags...)...)
}

// pastePatches runs the kubectl patches that epilog printed, in a shell that knows no cluster, and returns what they name.
func (s *scene) pastePatches(epilog *product.Process) (patched []string) {
	for _, match := range regexp.MustCompile(`(?m)^  (kubectl patch (\S+ \S+) .*)$`).FindAllStringSubmatch(epilog.Stdout(), -1) {
		product.Paste(s.t, "/nonexistent", match[1])
		patched = append(patched, match[2])
	}
	return patched
}

func releasesWithoutConversion(s *scene) {
	ctx := s.t.Context()
	s.KueueVersion = "v1beta1"
	pod, workload := deletedPod("p"), fixture.Workload("w").Deleting()
	s.create(pod, workload)
	require.NoError(s.t, s.cluster.InstallKueueCRDs(ctx, controlplane.V1beta2))
	s.KueueVersion = "v1beta2"
	check := fixture.AdmissionCheck("check", "example.com/check").Finalizers(kueue.WorkloadFinalizer).Deleting()
	s.create(check)
	require.NoError(s.t, s.cluster.DeadConversion(ctx))
	readable := func() bool {
		_, err := s.Get(ctx, workload)
		return err == nil
	}
	s.await("the Workload cannot be read", func() bool { return !readable() })

	first := s.release("-A")

	assert.Equal(s.t, 1, first.Wait())
	assert.True(s.t, s.gone(pod), "a kind that is listed earlier")
	assert.True(s.t, s.gone(check), "a kind that is listed later")
	assert.NotContains(s.t, first.Stdout()+first.Stderr(), "bring back")
	assert.NotContains(s.t, s.release("-A").Stdout(), "nothing to do")

	require.Equal(s.t, []string{"crd workloads.kueue.x-k8s.io"}, s.pastePatches(first))
	s.await("the Workload can be read", readable)
	assert.Zero(s.t, s.release("-A").Wait())
	assert.True(s.t, s.gone(workload))
}

func namesWhatStaysStranded(s *scene) {
	const queue = "kueue.x-k8s.io/queue-name"
	suspended := func(name string) *fixture.JobBuilder {
		job := fixture.Job(name)
		job.Job.Spec.Suspend = new(true)
		return job
	}
	foreignGate := corev1.PodSchedulingGate{Name: "example.com/gate"}
	gated, unnamed := fixture.Pod("gated").Gated(), suspended("unnamed")
	gated.Pod.Spec.SchedulingGates = append(gated.Pod.Spec.SchedulingGates, foreignGate, corev1.PodSchedulingGate{Name: "kueue.x-k8s.io/topology"})
	s.create(gated, fixture.Pod("running"), fixture.Pod("deleted").Gated().Deleting(),
		suspended("queued").Label(queue, "main"), fixture.Job("started").Label(queue, "main"), suspended("by-its-user"),
		unnamed, fixture.Workload("of-unnamed").ControlledBy(unnamed))

	epilog := s.release("-n", s.Namespace)

	assert.Zero(s.t, epilog.Wait())
	assert.Equal(s.t, []string{"pod gated", "job queued", "job unnamed"}, s.pastePatches(epilog))
	var pod corev1.Pod
	require.NoError(s.t, s.Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.Namespace, Name: "gated"}, &pod))
	assert.Equal(s.t, []corev1.PodSchedulingGate{foreignGate}, pod.Spec.SchedulingGates)
	var jobs batchv1.JobList
	require.NoError(s.t, s.Client.List(s.t.Context(), &jobs, client.InNamespace(s.Namespace)))
	for _, job := range jobs.Items {
		assert.Equal(s.t, job.Name == "by-its-user", *job.Spec.Suspend, job.Name)
	}
	assert.NotContains(s.t, s.release("-n", s.Namespace).Stdout(), "kubectl")
}
