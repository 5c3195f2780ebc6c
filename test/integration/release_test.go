package integration

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

func (s *scene) assertReleaseRefuses(sign string) {
	epilog := s.start("release", "--apply", "--yes")

	assert.Equal(s.t, 1, epilog.Wait())
	assert.Regexp(s.t, "Kueue appears to be alive: .*"+sign, epilog.Stderr())
	assert.Empty(s.t, s.tap.Writes())
}

func releasesWhatKueueLeft(s *scene) {
	pod := fixture.Pod("p").Finalizers(othersFinalizer, kueue.PodFinalizer, batch.TrackingFinalizer)
	w, check := fixture.Workload("w").Deleting(), fixture.AdmissionCheck("check", "example.com/check").Finalizers(kueue.WorkloadFinalizer).Deleting()
	s.create(pod, w, check)
	kubectl := func(args string) { product.Paste(s.t, s.cluster.Kubeconfig, "kubectl -n "+s.Namespace+" "+args) }
	release := func(answer string, flags ...string) int {
		return product.Answering(s.t, answer, append([]string{"release", "--kubeconfig", s.tap.Kubeconfig}, flags...)...).Wait()
	}

	kubectl("create deployment kueue-controller-manager --image registry.example/kueue --replicas 0")
	s.assertReleaseRefuses("Deployment")
	kubectl("delete deployment kueue-controller-manager")

	assert.Zero(s.t, release("y\n", "-A", "--yes"), "a preview")
	assert.Equal(s.t, 1, release("", "-A", "--apply"), "no answer")
	assert.Equal(s.t, 1, release("n\n", "-A", "--apply"))
	require.Empty(s.t, s.tap.Writes())

	assert.Zero(s.t, release("y\n", "-n", s.Namespace, "--apply"))
	assert.Equal(s.t, []string{othersFinalizer, batch.TrackingFinalizer}, s.get(pod).GetFinalizers())
	assert.True(s.t, s.gone(w))
	assert.False(s.t, s.gone(check), "it is in no namespace")

	assert.Zero(s.t, release("", "-A", "--apply", "--yes"))
	assert.True(s.t, s.gone(check))
}
