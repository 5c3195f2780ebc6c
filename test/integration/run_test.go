package integration

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

// runPastFirstSweep returns a run whose next sweep is an hour away, so that all further work comes from events and timers.
func (s *scene) runPastFirstSweep() *product.Process {
	s.t.Helper()
	s.create(expired("swept"))
	epilog := s.run(append(apply, "--sweep-every", "1h")...)
	awaitReport(epilog, "applied delete Workload/swept RetentionExpired")
	return epilog
}

func TestRunActsOnChangesAsTheyHappen(t *testing.T) {
	s, l := newScene(t), newLeftovers()
	epilog := s.runPastFirstSweep()

	s.create(l.all()...)

	awaitReport(epilog, work(handler.Applied)...)
	epilog.Stop()
	s.assertTidied(l)
	assert.Len(t, inState(epilog, handler.Applied), 1+len(work(handler.Applied)))
	assert.Empty(t, inState(epilog, handler.Blocked))
}

func TestRunWakesWhenARetentionEnds(t *testing.T) {
	s := newScene(t)
	expiry := time.Now().Add(5 * time.Second).Truncate(time.Second)
	expiring := func(name string) fixture.Builder {
		return fixture.Workload(name).FinishedAt("Succeeded", expiry.Add(-24*time.Hour))
	}
	s.create(expiring("listed"))
	epilog := s.runPastFirstSweep()
	s.create(expiring("watched"))

	for _, name := range []string{"listed", "watched"} {
		awaitReport(epilog, "applied delete Workload/"+name+" RetentionExpired")
		assert.False(t, time.Now().Before(expiry), "%s was deleted within its retention", name)
	}
	assert.Empty(t, s.workloads())
}

func TestRunRetriesOnceAWebhookIsBack(t *testing.T) {
	s := newScene(t)
	epilog := s.runPastFirstSweep()
	hanging := expired("hanging")
	patch := s.hold(http.MethodPatch, "hanging")
	s.create(hanging)
	epilog.Await("it sent the patch", patch.Arrived)
	revive, err := s.cluster.DeadWebhook(t.Context(), "dead.example.com", workloads, s.Namespace)
	require.NoError(t, err)
	patch.Release()
	awaitReport(epilog, "blocked delete Workload/hanging WebhookUnreachable")

	require.NoError(t, revive())

	awaitReport(epilog, "applied delete Workload/hanging RetentionExpired")
	assert.True(t, s.gone(hanging))
}
