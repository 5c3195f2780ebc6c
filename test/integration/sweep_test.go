package integration

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

func TestNothingIsWrittenWithoutApply(t *testing.T) {
	t.Parallel()
	for command, observe := range map[string]func(*scene) *product.Process{
		"sweep": func(s *scene) *product.Process { return s.sweep(preview...) },
		"run": func(s *scene) *product.Process {
			epilog := s.run(preview...)
			awaitReport(epilog, work(handler.Planned)...)
			epilog.Stop()
			return epilog
		},
		"serve": func(s *scene) *product.Process {
			epilog := s.serve(preview...)
			assert.Equal(s.t, product.Accepted, epilog.Post(product.Ping()))
			epilog.Stop()
			return epilog.Process
		},
	} {
		t.Run(command, func(t *testing.T) {
			s, l := newScene(t), newLeftovers()
			s.create(l.all()...)
			before := s.versions(l.all()...)

			epilog := observe(s)

			assert.Zero(t, epilog.Wait())
			assert.ElementsMatch(t, work(handler.Planned), reported(epilog))
			assert.Empty(t, s.tap.Writes())
			assert.Equal(t, before, s.versions(l.all()...))
		})
	}
}

func TestOneSweepIsEnough(t *testing.T) {
	s, l := newScene(t), newLeftovers()
	s.create(l.all()...)
	neighbour := sceneOn(t, s.cluster)
	neighbour.create(l.expired)
	before := s.versions(l.bystanders()...)

	first := s.sweep(apply...)
	assert.Zero(t, first.Wait())
	assert.ElementsMatch(t, work(handler.Applied), reported(first))
	s.assertTidied(l)
	assert.Equal(t, before, s.versions(l.bystanders()...))
	assert.False(t, neighbour.gone(l.expired), "another namespace is out of scope")
	writes := s.tap.Writes()
	assert.Len(t, writes, 6, "one write for each of three changes, one for the Workload's finalizer, and an Event on each of two survivors")

	second := s.sweep(apply...)
	assert.Zero(t, second.Wait())
	assert.Empty(t, reported(second))
	assert.Equal(t, writes, s.tap.Writes())
}

func TestOneSweepFollowsThroughOnItsOwnChanges(t *testing.T) {
	s := newScene(t)
	member, job := fixture.Pod("member").Group("group", 1).Succeeded().Deleting(), fixture.Job("elastic")
	group := fixture.GroupWorkload("group", 1).OwnedBy(member).Finished("Succeeded")
	old, next := fixture.Slice("old", job).Reserved(), fixture.Slice("new", job).Replaces("old").Reserved()
	s.create(member, group, job, old, next)

	first := s.sweep("--retention", "0s", "--apply")
	assert.ElementsMatch(t, []string{
		"applied release Pod/member GroupFinished",
		"applied delete Workload/group RetentionExpired",
		"applied finish Workload/old WorkloadSliceReplaced",
		"applied delete Workload/old RetentionExpired",
	}, reported(first))
	assert.True(t, s.gone(member) && s.gone(group) && s.gone(old), "all that was reported is gone")
	assert.Empty(t, reported(s.sweep("--retention", "0s", "--apply")))
}

func TestForeignFinalizersStayAndAreReported(t *testing.T) {
	s := newScene(t)
	const foreign = "example.com/archive"
	held := expired("held").Finalizers(foreign, kueue.WorkloadFinalizer)
	pod := fixture.Pod("held").Finalizers(kueue.PodFinalizer, foreign).Failed().Deleting()
	s.create(held, pod)

	first := s.sweep(apply...)
	assert.Zero(t, first.Wait(), "someone else's finalizer is no failure")
	assert.Subset(t, reported(first), []string{
		"applied release Pod/held PodDeleted",
		"applied delete Workload/held RetentionExpired",
		"waiting none Workload/held ForeignFinalizer",
	})
	assert.Equal(t, []string{foreign}, s.get(pod).GetFinalizers())
	assert.Equal(t, []string{foreign}, s.get(held).GetFinalizers())
	assert.NotNil(t, s.get(held).GetDeletionTimestamp())
	writes := s.tap.Writes()

	second := s.sweep(apply...)
	require.Contains(t, reported(second), "waiting none Workload/held ForeignFinalizer")
	assert.Contains(t, second.Stdout(), foreign)
	assert.Equal(t, writes, s.tap.Writes())
}

// onePage is how many objects epilog lists at a time.
const onePage = 500

func TestSweepCollectsMoreThanOnePage(t *testing.T) {
	s := newScene(t)
	s.createExpired(onePage + 20)

	epilog := s.sweep(apply...)

	assert.Zero(t, epilog.Wait())
	assert.Len(t, inState(epilog, handler.Applied), onePage+20)
	assert.True(t, slices.ContainsFunc(s.tap.Exchanges(), func(e controlplane.Exchange) bool { return e.URL.Query().Has("continue") }))
	assert.Empty(t, s.workloads())
}
