package integration

import (
	"net/http"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	reviewv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

// neighbour returns a second namespace, which is listed after the scene's own, and the flags that add it to the scope.
func (s *scene) neighbour() (*scene, []string) {
	s.t.Helper()
	other := sceneNamed(s.t, s.cluster, s.Namespace+"x")
	return other, []string{"-n", other.Namespace}
}

func TestADeadWebhookBacksOffNoOtherNamespace(t *testing.T) {
	s := newScene(t)
	healthy, both := s.neighbour()
	s.create(expired("w"))
	healthy.create(expired("w"))
	revive, err := s.cluster.DeadWebhook(t.Context(), "dead.example.com", workloads, s.Namespace)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, revive()) })
	function := s.function(collector, append(both, apply...)...)

	assert.Equal(t, http.StatusServiceUnavailable, function.Post(product.Resource(handler.Updated, s.get(expired("w")))).Status)
	assert.Equal(t, product.Accepted, function.Post(product.Resource(handler.Updated, healthy.get(expired("w")))))

	assert.Empty(t, healthy.workloads())
}

func TestAHangingWebhookHoldsUpOnlyWhatItIntercepts(t *testing.T) {
	s := newScene(t)
	healthy, both := s.neighbour()
	s.createExpired(100, kueue.WorkloadFinalizer)
	needsNoPatch := expired("needs-no-patch").Released()
	s.create(needsNoPatch)
	healthy.create(expired("w"))
	answer := make(chan struct{})
	s.mutate(func(*reviewv1.AdmissionRequest) string {
		select {
		case <-answer:
		case <-t.Context().Done():
		}
		return ""
	})

	epilog := s.start("sweep", append(both, apply...)...)
	epilog.Await("the others are collected", func() bool { return s.gone(needsNoPatch) && len(healthy.workloads()) == 0 })
	close(answer)

	assert.Zero(t, epilog.Wait(), "no request waited for the webhook to time out")
	assert.Empty(t, s.workloads())
}

func TestAnOddTimeCostsNoOtherWorkload(t *testing.T) {
	s, odd := newScene(t), expired("odd")
	s.create(odd, expired("usual"))
	patch := `[{"op":"replace","path":"/status/conditions/1/lastTransitionTime","value":"2026-01-01T00:00:00,5Z"}]`
	require.NoError(t, s.Client.Status().Patch(t.Context(), s.get(odd), client.RawPatch(types.JSONPatchType, []byte(patch))))

	epilog := s.sweep(apply...)

	assert.Zero(t, epilog.Wait())
	assert.Len(t, inState(epilog, handler.Applied), 2)
}

func TestCollectingLeavesBudgetToReturnQuota(t *testing.T) {
	s := newScene(t)
	other, both := s.neighbour()
	s.createExpired(30)
	function := s.serve(append(both, "--retention", "1d", "--min-age", "0s", "--apply", "--max-changes-per-hour", "20")...)
	function.Post(product.Ping())
	orphan := admitted("orphan", fixture.Job("lost"))
	other.create(orphan)

	function.Post(product.Ping())

	assert.Len(t, s.workloads(), 14)
	assert.Equal(t, "OwnerNotFound", finishReason(other.workload(orphan)))
}

func TestARedeliveredPingTakesOverFromADeadProcess(t *testing.T) {
	s := newScene(t)
	b, ping := s.newBacklog(), product.Ping()
	killed := s.function(collector, apply...)
	go func() { _, _ = killed.Send(ping) }() // It never answers.
	b.awaitHalfDone(killed.Process)
	killed.Kill()
	b.deletes.Release()

	follow(t, s.function(collector, apply...), ping)

	b.assertCleared()
}

func TestAFailedFirstReadErasesNoState(t *testing.T) {
	s := newScene(t)
	follow(t, s.function(collector, apply...), product.Ping())
	swept := s.record().LastSweep.Completed
	require.NotZero(t, swept)
	s.create(expired("w"))
	reads := s.tap.HoldAll(func(r *http.Request) bool { return path.Base(r.URL.Path) == "epilog-"+collector })
	revive, err := s.cluster.DeadWebhook(t.Context(), "dead.example.com", workloads, s.Namespace)
	require.NoError(t, err)
	function := s.function(collector, apply...)
	function.Post(product.Resource(handler.Updated, s.get(expired("w")))) // It has a failure to store, and cannot read the record.
	require.NoError(t, revive())
	reads.Release()

	s.create(expired("refused").Released())
	s.deny("DELETE", `oldObject.metadata.name == "refused"`, "keep it")
	function.Post(product.Resource(handler.Updated, s.get(expired("refused"))))

	assert.NotEmpty(t, s.record().Refused, "the record was written")
	assert.Equal(t, swept, s.record().LastSweep.Completed)
}
