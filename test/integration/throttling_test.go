package integration

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/product"
)

func TestThrottlingOnlySlowsTheWork(t *testing.T) {
	together(t, map[string]func(*scene){
		"sweep": func(s *scene) {
			epilog, b := s.throttleInMidSweep("sweep")

			assert.Zero(s.t, epilog.Wait())
			b.assertCleared()
			s.assertWaitedAsAsked()
		},
		// Each patch comes back as an event, whose work competes with the sweep's.
		"run": func(s *scene) {
			epilog, b := s.throttleInMidSweep("run", "--sweep-every", "1h")

			epilog.Await("it cleared the backlog", b.cleared)
			b.assertCleared()
			assert.True(s.t, slices.ContainsFunc(s.tap.Exchanges(), throttled), "some request was throttled")
		},
	})
}

// throttleInMidSweep lets a sweep that is gathering pace meet a limit of a few requests at a time.
func (s *scene) throttleInMidSweep(command string, flags ...string) (*product.Process, backlog) {
	s.t.Helper()
	user := s.Namespace
	s.allow(user, []string{"*"}, "*")
	b := s.newBacklog()
	epilog := s.start(command, slices.Concat(apply, flags, []string{"--as", user})...)
	b.awaitHalfDone(epilog)
	require.NoError(s.t, s.cluster.Throttle(s.t.Context(), user))
	b.deletes.Release()
	return epilog, b
}

func throttled(e controlplane.Exchange) bool { return e.Status == http.StatusTooManyRequests }

// assertWaitedAsAsked checks that no request about a Workload came before the wait that the last one was told of.
func (s *scene) assertWaitedAsAsked() {
	s.t.Helper()
	waits, last := 0, map[string]controlplane.Exchange{}
	for _, e := range s.tap.Exchanges() {
		if before := last[e.URL.Path]; throttled(before) && strings.Contains(e.URL.Path, "/workloads/") {
			waits++
			assert.Positive(s.t, before.RetryAfter)
			assert.GreaterOrEqual(s.t, e.At.Sub(before.At), before.RetryAfter, e.URL.Path)
		}
		last[e.URL.Path] = e
	}
	assert.Positive(s.t, waits, "requests that were throttled")
	s.t.Logf("%d of %d requests were throttled", waits, len(s.tap.Exchanges()))
}
