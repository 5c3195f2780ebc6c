package integration

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestAKillInMidSweepLosesNoWork(t *testing.T) {
	together(t, map[string]func(*scene){
		"sweep, between a patch and its delete":   killedSweepIsRunAgain,
		"run, between a patch and its delete":     killedRunIsTakenOver,
		"sweep, between a finish and its release": killedOverAnOrphan,
	})
}

func killedSweepIsRunAgain(s *scene) {
	b := s.newBacklog()
	killed := s.start("sweep", apply...)
	b.awaitHalfDone(killed)

	killed.Kill()
	b.deletes.Release()

	left := s.workloads()
	assert.False(s.t, slices.ContainsFunc(left, func(w kueueapi.Workload) bool { return w.DeletionTimestamp != nil }), "none is left hanging")
	assert.Zero(s.t, s.sweep(apply...).Wait())
	b.assertCleared()
}

// The stored place is before the Workloads that were half done, and no scheduled sweep comes to the rescue.
func killedRunIsTakenOver(s *scene) {
	b, flags := s.newBacklog(), slices.Concat(apply, []string{"--sweep-every", "1h"})
	// Writes are not made in the order listed. Those that need no patch have a line of their own, so no held delete is ahead of them.
	for _, w := range s.workloads() {
		if strings.HasPrefix(w.Name, "expired") && w.Name <= lastDone {
			require.NoError(s.t, s.patch(fixture.Workload(w.Name), `{"metadata":{"finalizers":null}}`))
		}
	}
	killed := s.run(flags...)
	b.awaitHalfDone(killed)
	store := s.store()
	killed.Await("it stored its place", func() bool {
		return store.Load(s.t.Context(), collector).Sweep.Cursor.After >= s.Namespace+"/"+lastDone // it also passes those that gave way
	})

	killed.Kill()
	successor := s.run(flags...)
	b.deletes.Release()

	successor.Await("it cleared the backlog", b.cleared)
	b.assertCleared()
}

func killedOverAnOrphan(s *scene) {
	live := fixture.Job("live")
	orphan := admitted("orphan", fixture.Job("lost"))
	s.create(live, admitted("owned", live), orphan)
	release := s.tap.Hold(func(r *http.Request) bool { return r.Method == http.MethodPatch && path.Base(r.URL.Path) == "orphan" })
	killed := s.start("sweep", applyAtOnce...)
	killed.Await("it sent the release", release.Arrived)

	killed.Kill()

	assert.Equal(s.t, "OwnerNotFound", finishReason(s.workload(orphan)))
	assert.Equal(s.t, reclaimed("orphan")[1:], reported(s.sweep(applyAtOnce...)))
	assert.Empty(s.t, s.get(orphan).GetFinalizers())
	assert.Equal(s.t, []string{"orphan"}, s.written())
}
