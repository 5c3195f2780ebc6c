package integration

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestBesideKueue(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, controlplane.V1beta2)
	controllers, err := cluster.StartControllerManager(t.Context())
	if errors.Is(err, controlplane.ErrNoControllerManager) {
		t.Skip(err)
	}
	require.NoError(t, err)
	manager, err := cluster.StartKueue(t.Context(), controlplane.KueueOptions{})
	require.NoError(t, err)

	for name, story := range map[string]func(*tenant){
		"a group loses a pod":            groupLosesAPod,
		"a group loses all its pods":     groupLosesAllItsPods,
		"an elastic Job scales up twice": jobScalesUpTwice,
	} {
		t.Run(name, func(t *testing.T) { endsAsWithoutEpilog(t, cluster, story) })
	}
	t.Run("Kueue accepts a slice that epilog finished", func(t *testing.T) { finishesASliceForKueue(newTenant(t, cluster)) })
	t.Run("a Job waits behind leaked quota", func(t *testing.T) { returnsLeakedQuota(newTenant(t, cluster)) })
	for _, verb := range []string{"annotate", "delete"} {
		t.Run("kubectl "+verb+" ends a waiting group", func(t *testing.T) { endsAGroupAsAdvised(newTenant(t, cluster), verb) })
	}

	require.NoError(t, controllers.Stop())
	require.NoError(t, manager.Stop())
	t.Run("Kueue is down", func(t *testing.T) { doesWhatItCanWithKueueDown(sceneOn(t, cluster)) })
	t.Run("Kueue is down, not uninstalled", func(t *testing.T) { sceneOn(t, cluster).assertReleaseRefuses("WebhookConfiguration") })
}

func endsAsWithoutEpilog(t *testing.T, cluster *controlplane.Cluster, story func(*tenant)) {
	alone := newTenant(t, cluster)
	story(alone)
	want := alone.ending()
	t.Logf("without epilog: %+v", want)

	for name, flags := range map[string][]string{
		"keeping Workloads":    {"--apply"},
		"collecting Workloads": {"--apply", "--retention", "0s", "--min-age", "0s"},
	} {
		t.Run(name, func(t *testing.T) {
			beside, want := newTenant(t, cluster), want
			epilog := beside.run(append(flags, "--sweep-every", "1s")...)
			if beside.collected = slices.Contains(flags, "--retention"); beside.collected {
				want.Workloads = nil
			}
			story(beside)

			assert.Equal(t, want, beside.ending())
			epilog.Stop()
			assert.Empty(t, inState(epilog, handler.Blocked))
			t.Logf("epilog made %d changes", len(inState(epilog, handler.Applied)))
		})
	}
}

func groupLosesAPod(n *tenant) {
	n.join("a", "b")
	n.begin("a", "b")
	n.end(corev1.PodFailed, "a")
	n.join("a2")
	n.begin("a2")
	n.end(corev1.PodSucceeded, "b", "a2")
}

// The lost pods own the Workload, so releasing them early would have the garbage collector take it.
func groupLosesAllItsPods(n *tenant) {
	n.join("a", "b")
	n.begin("a", "b")
	admitted := n.get(fixture.Workload(groupName)).GetUID()
	n.end(corev1.PodFailed, "a", "b")
	n.delete("a", "b")
	n.join("a2", "b2")
	n.begin("a2", "b2")
	n.await("the lost pods are gone", func() bool { return len(n.pods()) == 2 })
	assert.Equal(n.t, admitted, n.get(fixture.Workload(groupName)).GetUID(), "the group keeps its Workload")
	n.end(corev1.PodSucceeded, "a2", "b2")
}

func jobScalesUpTwice(n *tenant) {
	n.submitElasticJob()
	n.scaleTo(2)
	n.end(corev1.PodSucceeded, n.scaleTo(jobSize)...)
}

func finishesASliceForKueue(n *tenant) {
	// Kueue would otherwise win the race to finish the slice.
	undo := n.deny(admissionv1.Update, `request.userInfo.username != "epilog" && has(object.status) && has(object.status.conditions) &&
		object.status.conditions.exists(c, c.type == "Finished")`, "left to epilog")
	n.submitElasticJob()
	n.await("the first slice is admitted", func() bool { return n.slice(1).Status.Admission != nil })
	n.resize(2)
	n.await("the second slice is admitted", func() bool { return n.slice(2).Status.Admission != nil })
	before := n.slice(1)

	epilog := n.sweep("--apply", "--as", "epilog", "--as-group", "system:masters")

	require.Equal(n.t, []string{"applied finish Workload/" + before.Name + " " + kueue.SliceReplaced}, reported(epilog))
	finished := n.slice(1)
	assert.Equal(n.t, kueue.SliceReplaced, finishReason(&finished))
	assert.Equal(n.t, before.Status.Admission, finished.Status.Admission)
	assert.Subset(n.t, finished.Status.Conditions, before.Status.Conditions)

	require.NoError(n.t, undo())
	n.end(corev1.PodSucceeded, n.scaleTo(jobSize)...)
	assert.Equal(n.t, "Complete", n.ending().Job)
	assert.Equal(n.t, finished.Status, n.slice(1).Status, "Kueue went on with the job and left the slice as it was")
}

// slice returns the slice of that size, or an empty Workload.
func (n *tenant) slice(size int32) kueueapi.Workload {
	for _, w := range n.workloads() {
		if w.Spec.PodSets[0].Count == size {
			return w
		}
	}
	return kueueapi.Workload{}
}

func doesWhatItCanWithKueueDown(s *scene) {
	l, unheld := newLeftovers(), expired("unheld").Released()
	require.NoError(s.t, s.cluster.WithoutKueueWebhooks(s.t.Context(), func() { s.create(append(l.all(), unheld)...) }))
	before := s.versions(l.all()...)

	epilog := s.sweep(apply...)

	assert.Equal(s.t, 1, epilog.Wait())
	assert.ElementsMatch(s.t, []string{
		"blocked release Pod/failed WebhookUnreachable",
		"blocked finish Workload/old WebhookUnreachable",
		"blocked delete Workload/expired WebhookUnreachable",
		"applied delete Workload/unheld RetentionExpired",
	}, reported(epilog))
	webhooks := map[string]string{"Pod": "vpod.kb.io", "Workload": "vworkload.kb.io"}
	for _, finding := range inState(epilog, handler.Blocked) {
		assert.Contains(s.t, finding.Message, webhooks[finding.Kind])
	}
	assert.True(s.t, s.gone(unheld))
	assert.Equal(s.t, before, s.versions(l.all()...), "nothing is more stuck than it was")

	// The conversion webhook stays down, and is not needed.
	require.NoError(s.t, s.cluster.WithoutKueueWebhooks(s.t.Context(), func() { epilog = s.sweep(apply...) }))

	assert.ElementsMatch(s.t, work(handler.Applied), reported(epilog))
	s.assertTidied(l)
}
