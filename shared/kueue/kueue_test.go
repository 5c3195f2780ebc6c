package kueue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func pod(b *fixture.PodBuilder) *object.Pod { return fixture.Object(b).(*object.Pod) }

func workload(b *fixture.WorkloadBuilder) *object.Workload {
	return fixture.Object(b).(*object.Workload)
}

func TestPodPredicates(t *testing.T) {
	p := func() *fixture.PodBuilder { return fixture.Pod("p") }
	sized := func(pod *object.Pod) bool { _, ok := kueue.GroupSize(pod); return ok }
	for name, tc := range map[string]struct {
		holds   func(*object.Pod) bool
		yes, no []*fixture.PodBuilder
	}{
		"held":        {kueue.Held, all(p()), all(p().Finalizers("other"))},
		"serving":     {kueue.Serving, all(p().Serving()), all(p())},
		"unretriable": {kueue.Unretriable, all(p().Unretriable()), all(p(), p().Annotate(kueue.RetriableAnnotation, "true"))},
		"active":      {kueue.Active, all(p(), p().Gated(), p().Succeeded(), p().Deleting()), all(p().Failed(), p().Gated().Deleting())},
		"sized":       {sized, all(p().Group("g", 1)), all(p(), p().Group("g", 0), p().Annotate(kueue.GroupSizeAnnotation, "two"))},
	} {
		for i, b := range append(tc.yes, tc.no...) {
			assert.Equal(t, i < len(tc.yes), tc.holds(pod(b)), "%s, pod %d", name, i)
		}
	}
}

func all[T any](builders ...T) []T { return builders }

func TestGroupsAreNamedByLabelOrAnnotation(t *testing.T) {
	for _, b := range all(fixture.Pod("p").Group("g", 3), fixture.Pod("p").Group("g", 3).GroupByAnnotation()) {
		size, _ := kueue.GroupSize(pod(b))
		assert.Equal(t, 3, size)
		assert.Equal(t, fixture.Role, kueue.Role(pod(b)))
		assert.Equal(t, all("g", "g", "g"), all(kueue.Group(pod(b)), kueue.PodsByGroup.Key(pod(b)), kueue.AllPodsByGroup.Key(pod(b))))
	}
}

func TestLastActive(t *testing.T) {
	early, late := fixture.Ago(time.Hour), fixture.Ago(time.Minute)
	for name, tc := range map[string]struct {
		pod  *fixture.PodBuilder
		want time.Time
	}{
		"running":                  {fixture.Pod("p"), fixture.Now},
		"failed first":             {fixture.Pod("p").FailedAt(early).DeletedAt(late), early},
		"deleted first":            {fixture.Pod("p").FailedAt(late).DeletedAt(early), early},
		"failed at no stated time": {fixture.Pod("p").FailedAt(time.Time{}), fixture.Now},
	} {
		assert.Equal(t, tc.want, kueue.LastActive(pod(tc.pod), fixture.Now), name)
	}
}

func TestWorkloadPredicates(t *testing.T) {
	w := func() *fixture.WorkloadBuilder { return fixture.Workload("w") }
	job, member := fixture.Job("j"), fixture.Pod("p")
	single := func(w *object.Workload) bool { ref, ok := kueue.SinglePod(w); return ok && ref.Name == "p" }
	for name, tc := range map[string]struct {
		holds   func(*object.Workload) bool
		yes, no []*fixture.WorkloadBuilder
	}{
		"a single pod's": {single, all(w().For(member)), all(w(), w().For(job), w().OwnedBy(member))},
		"a group's":      {kueue.ForGroup, all(fixture.GroupWorkload("w", 1), w().OwnedBy(member)), all(w(), w().For(member), w().OwnedBy(job))},
		"owner done":     {kueue.OwnerDone, all(w().Finished("Succeeded"), w().Finished("Failed"), w().Finished("JobFinished")), all(w(), w().Replaced(), w().Finished("OutOfSync"))},
		"replaced":       {kueue.Replaced, all(w().Replaced()), all(w(), w().Finished("Failed"))},
		"a slice":        {kueue.Slice, all(fixture.Slice("w", job), w().FirstSlice("a"), w().Replaces("a")), all(w().For(job))},
		"a worker copy":  {kueue.WorkerCopy, all(w().Label(kueue.MultiKueueOriginLabel, "")), all(w())},
	} {
		for i, b := range append(tc.yes, tc.no...) {
			assert.Equal(t, i < len(tc.yes), tc.holds(workload(b)), "%s, Workload %d", name, i)
		}
	}
}

func TestOwnerPodsAndSize(t *testing.T) {
	w := workload(fixture.GroupWorkload("g", 2).PodSet("driver", 1).OwnedBy(fixture.Pod("p"), fixture.Job("j"), fixture.Other("example.com/v1", "Pod", "alike")))
	assert.Equal(t, []types.UID{fixture.UID("p")}, kueue.OwnerPods(w))
	assert.Equal(t, 3, kueue.Size(w))
}

func TestPredecessor(t *testing.T) {
	old := workload(fixture.Workload("old"))
	siblings := kueue.NewSiblings(all(old))
	for link, want := range map[string]*object.Workload{"team-a/old": old, "team-b/old": nil, "team-a/lost": nil, "old": nil, "": nil} {
		w := workload(fixture.Workload("new").Annotate(kueue.ReplacesAnnotation, link))
		_, linked := kueue.Replaces(w)
		assert.Equal(t, link != "", linked, link)
		assert.Equal(t, want, siblings.Predecessor(w), link)
	}
}

func TestWorkloadsByOwner(t *testing.T) {
	index, job := kueue.WorkloadsByOwner, fixture.Job("j")
	assert.Equal(t, "uid-j", index.Key(workload(fixture.Workload("w").For(job))))
	assert.Empty(t, index.Key(workload(fixture.Workload("w").OwnedBy(job))))
	assert.Equal(t, all("kueue.x-k8s.io/job-uid=u", "!kueue.x-k8s.io/job-uid"), index.Selectors("u"))
	assert.Equal(t, all("!kueue.x-k8s.io/job-uid"), index.Selectors("u,other=1"), "a UID must not extend the selector")
}
