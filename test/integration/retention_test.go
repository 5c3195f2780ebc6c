package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestAHeldPodWithoutKueuesLabelKeepsItsGroupsWorkload(t *testing.T) {
	s := newScene(t)
	member := fixture.Pod("p").Group("g", 1).GroupByAnnotation().Without(kueue.ManagedLabel).Succeeded()
	s.create(member, fixture.GroupWorkload("g", 1).OwnedBy(member).Finished("Succeeded"))

	assert.Equal(t, []string{"waiting none Workload/g PodsNotReleased"}, reported(s.sweep("--apply", "--retention", "0s", "--handlers", "workloadgc")))
	assert.ElementsMatch(t, []string{"applied release Pod/p GroupFinished", "applied delete Workload/g RetentionExpired"},
		reported(s.sweep("--apply", "--retention", "0s")))
}

func TestKeptSliceChainsCostNoRequestEach(t *testing.T) {
	const jobs = 20
	s := newScene(t)
	for i := range jobs {
		s.create(fixture.Slice(fmt.Sprint("s", i), fixture.Job(fmt.Sprint("j", i))).Replaces("collected").FinishedAt("Succeeded", time.Now()))
	}

	assert.Empty(t, reported(s.sweep("--retention", "1h", "--handlers", "workloadgc")))
	assert.Less(t, len(s.tap.Exchanges()), jobs)
}

func TestAgreesWithKueue(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, controlplane.V1beta2)
	_, err := cluster.StartKueue(t.Context(), controlplane.KueueOptions{})
	require.NoError(t, err)

	t.Run("on what a ClusterQueue has given out", func(t *testing.T) { sumsQuotaAsKueueDoes(newTenant(t, cluster)) })
	t.Run("on how a group ended", func(t *testing.T) { keepsOnlyTheFailedGroup(t, cluster) })
}

func sumsQuotaAsKueueDoes(n *tenant) {
	ofFour := func(name string) *fixture.WorkloadBuilder {
		w := fixture.Workload(name).PodSet(fixture.Role, 4)
		w.Workload.Spec.PodSets[0].Template.Spec.Containers[0].Resources = corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m")},
		}
		return w
	}
	patch := func(w fixture.Builder, operation, path, value string) {
		body := client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op":%q,"path":%q,"value":%s}]`, operation, path, value))
		require.NoError(n.t, n.Client.Patch(n.t.Context(), n.get(w), body))
	}
	reclaim := func(w fixture.Builder, pods int) {
		body := fmt.Appendf(nil, `{"status":{"reclaimablePods":[{"name":%q,"count":%d}]}}`, fixture.Role, pods)
		require.NoError(n.t, n.Client.Status().Patch(n.t.Context(), n.get(w), client.RawPatch(types.MergePatchType, body)))
	}
	agreeOn := func(cpu, when string) {
		n.await("Kueue has reserved "+cpu+" cpu "+when, func() bool { return n.reservedCPU() == cpu })
		assert.Regexp(n.t, "Workloads? holds? "+cpu+" cpu", n.explain("cq/"+n.Namespace), when)
	}

	elastic := ofFour("elastic").Annotate(kueue.ElasticAnnotation, "true")
	paused, resumed := ofFour("paused"), ofFour("resumed").Deactivated()
	n.create(elastic, paused, resumed)
	agreeOn("4", "at first")

	patch(paused, "add", "/spec/active", "false")
	agreeOn("2", "after a deactivation")

	reclaim(resumed, 1)
	patch(resumed, "add", "/spec/active", "true")
	agreeOn("3500m", "after an admission that leaves out a finished pod")

	reclaim(resumed, 2)
	agreeOn("3", "after another pod has finished")

	patch(elastic, "replace", "/spec/podSets/0/count", "1")
	agreeOn("1500m", "after scaling down")
}

// reservedCPU returns what the ClusterQueue's own status says.
func (n *tenant) reservedCPU() string {
	var queue kueueapi.ClusterQueue
	require.NoError(n.t, n.Client.Get(n.t.Context(), client.ObjectKey{Name: n.Namespace}, &queue))
	var total resource.Quantity
	for _, flavor := range queue.Status.FlavorsReservation {
		for _, usage := range flavor.Resources {
			total.Add(usage.Total)
		}
	}
	return total.String()
}

func keepsOnlyTheFailedGroup(t *testing.T, cluster *controlplane.Cluster) {
	file := filepath.Join(t.TempDir(), "policy.yaml")
	require.NoError(t, os.WriteFile(file, []byte(`{default: 0s, rules: [{match: {outcomes: failed}, keepFor: 30d}]}`), 0o600))

	for phase, collected := range map[corev1.PodPhase]bool{corev1.PodFailed: false, corev1.PodSucceeded: true} {
		n := newTenant(t, cluster)
		n.join("a", "b")
		n.begin("a", "b")
		require.NoError(t, n.patch(fixture.Pod("a"), fmt.Sprintf(`{"metadata":{"annotations":{%q:"false"}}}`, kueue.RetriableAnnotation)))
		n.end(phase, "a", "b")
		n.await("Kueue has finished the group", func() bool {
			return n.podsEnded(&ending{}) && slices.ContainsFunc(n.workloads(), func(w kueueapi.Workload) bool { return finishReason(&w) == "Succeeded" })
		})

		require.Zero(t, n.sweep("--apply", "--policy", file).Wait())
		assert.Equal(t, collected, n.gone(fixture.Workload(groupName)), phase)
	}
}
