package podfinalizer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func statefulSet() *fixture.OtherBuilder { return fixture.Other("apps/v1", "StatefulSet", "s") }

// leaving is a StatefulSet's pod that has ended and is deleted.
func leaving(name string) *fixture.PodBuilder {
	return member(name).Serving().ControlledBy(statefulSet()).Failed().Deleting()
}

func TestGroupsThatOnlyKueueUsedToEnd(t *testing.T) {
	namespace := func() *fixture.OtherBuilder { return fixture.Other("v1", "Namespace", fixture.Namespace).In("") }
	leaderWorkerSet := fixture.Other("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "l")
	both := func(verb, reason string) []string { return []string{verb + " a: " + reason, verb + " b: " + reason} }

	for _, tc := range []struct {
		name  string
		given objects
		want  []string
	}{
		{"the pods and the Workload are all deleted",
			group(workload().Deleting(), member("a").Succeeded().Deleting(), member("b").Failed().Deleting()),
			both("release", "WorkloadDeleted")},
		{"so are pods that never had a node",
			group(workload().Deleting(), member("a").Gated().Deleting(), member("b").Gated().Deleting()),
			both("release", "WorkloadDeleted")},
		{"a deleted Workload frees only the pods that have ended",
			group(workload().Deleting(), member("a").Failed().Unretriable(), member("b").Deleting(), member("c"), member("d").Gated()),
			[]string{"release a: WorkloadDeleted", "waiting b: StillRunning"}},
		{"a deleted Workload of the same name is a Job's",
			objects{member("a").Failed().Deleting(), workload().For(fixture.Job("j")).Deleting()},
			[]string{"waiting a: ForeignWorkload"}},

		{"the namespace is terminating",
			append(group(workload(), member("a").Succeeded().Deleting(), member("b").Failed().Deleting()), namespace().Deleting()),
			both("release", "NamespaceTerminating")},
		{"a terminating namespace frees only the pods that have ended",
			objects{member("a").Failed().Deleting(), member("b").Deleting(), member("c"), namespace().Deleting()},
			[]string{"release a: NamespaceTerminating", "waiting b: StillRunning"}},
		{"the namespace is well",
			append(group(workload(), member("a"), member("b").Failed().Deleting()), namespace()),
			[]string{"waiting b: AwaitingReplacement"}},

		{"a StatefulSet also owns the Workload",
			append(group(workload().OwnedBy(statefulSet()), leaving("a"), leaving("b")), statefulSet()),
			both("release", "ServingPodDeleted")},
		{"a LeaderWorkerSet does",
			append(group(workload().OwnedBy(leaderWorkerSet), leaving("a"), leaving("b")), leaderWorkerSet, statefulSet()),
			both("release", "ServingPodDeleted")},
		{"the StatefulSet lives, but only the pods own the Workload",
			append(group(workload(), leaving("a"), leaving("b")), statefulSet()),
			both("waiting", "LastOwner")},
		{"an owner that is gone keeps nothing for the replacement",
			append(group(workload().OwnedBy(statefulSet()), leaving("a"), leaving("b")), member("c").Serving().Gated(), statefulSet().WithUID("new")),
			both("waiting", "LastOwner")},
		{"nor does one that is being deleted",
			append(group(workload().OwnedBy(statefulSet()), leaving("a"), leaving("b")), member("c").Serving().Gated(), statefulSet().Deleting()),
			both("waiting", "LastOwner")},
		{"the StatefulSet is gone, so no replacement will come",
			group(workload(), leaving("a"), leaving("b")),
			both("release", "ControllerDeleted")},
		{"its foreground deletion waits for the pods",
			append(group(workload().OwnedBy(statefulSet()), leaving("a"), leaving("b")), statefulSet().Deleting()),
			both("release", "ControllerDeleted")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, fake.New(tc.given...).Settle(t, subject))
		})
	}
}

func TestAnUnreadStatefulSetProvesNothing(t *testing.T) {
	for _, w := range []*fixture.WorkloadBuilder{workload(), workload().OwnedBy(statefulSet())} {
		cluster := fake.New(group(w, leaving("a"))...)
		cluster.Before = fake.Refuse(fake.Get, "StatefulSet", fault.Forbidden)
		assert.Equal(t, []string{"unknown a: Forbidden"}, cluster.Settle(t, subject))
	}
}
