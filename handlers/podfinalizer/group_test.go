package podfinalizer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/handlers/podfinalizer"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

type objects = []fixture.Builder

var subject = podfinalizer.New(policy.Policy{MinAge: 2 * time.Minute})

// member is a running pod of group "g", which needs two.
func member(name string) *fixture.PodBuilder { return fixture.Pod(name).Group("g", 2) }

func workload() *fixture.WorkloadBuilder { return fixture.GroupWorkload("g", 2) }

// ownedBy returns the Workload, owned by the named pods.
func ownedBy(w *fixture.WorkloadBuilder, names ...string) *fixture.WorkloadBuilder {
	for _, name := range names {
		w.OwnedBy(member(name))
	}
	return w
}

// group returns the pods and their Workload, which all of them own.
func group(w *fixture.WorkloadBuilder, members ...fixture.Builder) objects {
	return append(members, w.OwnedBy(members...))
}

func TestGroups(t *testing.T) {
	early, late := fixture.Ago(2*time.Hour), fixture.Ago(time.Hour)
	prebuilt := func(name string) *fixture.PodBuilder { return member(name).Serving().Label(kueue.PrebuiltKey, "g") }

	for _, tc := range []struct {
		name  string
		given objects
		want  []string
	}{
		{"a running group is healthy", group(workload(), member("a"), member("b").Succeeded()), nil},
		{"a failed pod waits for its replacement",
			group(workload(), member("a"), member("b").Failed()),
			[]string{"waiting b: AwaitingReplacement"}},
		{"a gated replacement is enough",
			group(workload(), member("a"), member("b").Failed(), member("c").Gated()),
			[]string{"release b: Replaced"}},
		{"every owner failed and the replacements do not own the Workload yet",
			objects{member("a").Failed(), member("b").Failed(), member("c").Gated(), member("d").Gated(), ownedBy(workload(), "a", "b")},
			[]string{"waiting a: LastOwner", "waiting b: LastOwner"}},
		{"one replacement that owns the Workload is enough for both",
			objects{member("a").Failed(), member("b").Failed(), member("c").Gated(), member("d").Gated(), ownedBy(workload(), "a", "b", "c")},
			[]string{"release a: Replaced", "release b: Replaced"}},
		{"an owner of the same name but another UID does not count",
			objects{member("a").Failed(), member("b").Gated().WithUID("other"), member("c").Gated(), ownedBy(workload(), "a", "b")},
			[]string{"waiting a: LastOwner"}},
		{"an owner that is deleting with nothing to hold it does not count",
			objects{member("a").Failed(), member("b").Deleting().Finalizers("example.com/x"), member("c").Gated(), ownedBy(workload(), "a", "b")},
			[]string{"waiting a: LastOwner"}},
		{"a Workload that no pod owns cannot be lost",
			objects{member("a"), member("b").Failed(), member("c").Gated(), workload()},
			[]string{"release b: Replaced"}},
		{"an evicted Workload may lose its owners",
			objects{member("a").Failed(), member("b").Failed(), member("c").Gated(), member("d").Gated(), ownedBy(workload().Evicted(), "a", "b")},
			[]string{"release a: Replaced", "release b: Replaced"}},
		{"one replacement releases the earlier of two failures",
			group(workload(), member("a").FailedAt(late), member("b").FailedAt(early), member("c").Gated()),
			[]string{"release b: Replaced", "waiting a: AwaitingReplacement"}},
		{"a deletion counts as the end if it came first",
			group(workload(), member("a").FailedAt(late), member("b").FailedAt(fixture.Now).DeletedAt(early), member("c").Gated()),
			[]string{"release b: Replaced", "waiting a: AwaitingReplacement"}},
		{"a pod already released has used the replacement up",
			group(workload(), member("a").FailedAt(late).Released(), member("b").FailedAt(early), member("c").Gated()),
			[]string{"waiting b: AwaitingReplacement"}},
		{"equal failure times release the newer pod",
			group(workload(), member("a").Failed(), member("b").Failed().CreatedAt(early), member("c").Gated()),
			[]string{"release b: Replaced", "waiting a: AwaitingReplacement"}},
		{"three failed and none active",
			group(workload(), member("a").FailedAt(early), member("b").Failed(), member("c").Failed()),
			[]string{"waiting a: LastOwner", "waiting b: AwaitingReplacement", "waiting c: AwaitingReplacement"}},
		{"a pod of another role is no replacement",
			group(workload().PodSet("driver", 1), member("a"), member("b").Failed(), member("c").Gated().Role("driver")),
			[]string{"waiting b: AwaitingReplacement"}},
		{"each role is counted by itself",
			group(workload().PodSet("driver", 1), member("a"), member("b").FailedAt(early), member("c").Failed().Role("driver"), member("d").Gated().Role("driver")),
			[]string{"release c: Replaced", "waiting b: AwaitingReplacement"}},
		{"a succeeded pod keeps its place",
			group(workload(), member("a").Succeeded(), member("b").Failed(), member("c").Gated()),
			[]string{"release b: Replaced"}},
		{"a deleted succeeded pod is still counted",
			group(workload(), member("a"), member("b").Succeeded().Deleting()),
			[]string{"waiting b: GroupUnfinished"}},
		{"a deleted pod that never had a node is replaced like a failed one",
			group(workload(), member("a"), member("b"), member("c").Gated().Deleting()),
			[]string{"release c: Replaced"}},
		{"a replacement that was deleted before it ran leaves one pod to wait",
			group(workload(), member("a"), member("b").Failed(), member("c").Gated().Deleting()),
			[]string{"release b: Replaced", "waiting c: AwaitingReplacement"}},
		{"a surplus running pod is left to Kueue",
			group(workload(), member("a"), member("b"), member("c").Deleting()),
			[]string{"waiting c: StillRunning"}},
		{"the only unretriable pod stays",
			group(workload(), member("a"), member("b").Failed().Unretriable(), member("c").Gated()),
			[]string{"waiting b: LastUnretriable"}},
		{"the only unretriable pod does not pass its turn on",
			group(workload(), member("a").FailedAt(early).Unretriable(), member("b").Failed(), member("c").Gated()),
			[]string{"waiting a: LastUnretriable", "waiting b: AwaitingReplacement"}},
		{"of two unretriable pods one goes",
			group(workload(), member("a").FailedAt(early).Unretriable(), member("b").Failed().Unretriable(), member("c").Gated(), member("d").Gated()),
			[]string{"release a: Replaced", "waiting b: LastUnretriable"}},
		{"the newest unretriable pod stays, even if it failed first",
			group(workload(), member("a").FailedAt(early).Unretriable().CreatedAt(early), member("b").Failed().Unretriable(), member("c").Gated(), member("d").Gated()),
			[]string{"release b: Replaced", "waiting a: LastUnretriable"}},
		{"an older unretriable pod does not stand in for it, since another replica may be about to release that one",
			group(workload(), member("a").Unretriable(), member("b").Failed().Unretriable().CreatedAt(early), member("c").Gated()),
			[]string{"waiting b: LastUnretriable"}},
		{"an unretriable replacement does",
			group(workload(), member("a"), member("b").Failed().Unretriable(), member("c").Gated().Unretriable().CreatedAt(late)),
			[]string{"release b: Replaced"}},
		{"a group named by annotation, or partly so",
			group(workload(), member("a"), member("b").Failed().GroupByAnnotation(), member("c").Gated().GroupByAnnotation()),
			[]string{"release b: Replaced"}},
		{"the annotation wins over the label",
			group(workload(), member("a"), member("b").Failed(), member("c").Gated().Annotate(kueue.GroupNameKey, "other")),
			[]string{"waiting b: AwaitingReplacement"}},
		{"a group of the same name in another namespace replaces nothing",
			group(workload(), member("a"), member("b").Failed(), member("c").Gated().In("team-b")),
			[]string{"waiting b: AwaitingReplacement"}},
		{"a pod that has lost Kueue's label",
			group(workload(), member("a"), member("b").Failed().Without(kueue.ManagedLabel), member("c").Gated()),
			[]string{"release b: Replaced"}},
		{"a missing role hash is not guessed",
			group(workload(), member("a"), member("b").Failed().Without(kueue.RoleAnnotation), member("c").Gated()),
			[]string{"unknown b: RoleUnknown"}},
		{"the Workload of that name is a Job's",
			objects{member("a"), member("b").Failed(), member("c").Gated(), workload().For(fixture.Job("j")).Finished("Succeeded")},
			[]string{"waiting b: ForeignWorkload"}},
		{"a finished group's terminal members go",
			group(workload().Finished("Succeeded"), member("a").Succeeded(), member("b").Failed().Unretriable(), member("c"), member("d").Deleting()),
			[]string{"release a: GroupFinished", "release b: GroupFinished", "waiting d: StillRunning"}},
		{"a Finished condition that is False finishes nothing",
			group(workload().Condition("Finished", "False", "No", late), member("a"), member("b").Failed()),
			[]string{"waiting b: AwaitingReplacement"}},
		{"all succeeded, but Kueue has not counted them",
			group(workload(), member("a").Succeeded(), member("b").Succeeded()),
			[]string{"waiting a: GroupUnfinished", "waiting b: GroupUnfinished"}},
		{"a deleting Workload's running pods are left", group(workload().Deleting(), member("a"), member("b")), nil},

		{"a serving pod makes way while an active pod owns the Workload",
			group(workload(), member("a").Serving(), member("b").Serving().Succeeded().Deleting()),
			[]string{"release b: ServingPodDeleted"}},
		{"serving pods all make way once evicted",
			group(workload().Evicted(), member("a").Serving().Failed().Deleting(), member("b").Serving().Succeeded().Deleting()),
			[]string{"release a: ServingPodDeleted", "release b: ServingPodDeleted"}},
		{"serving pods on their way out do not vouch for each other",
			group(workload(), member("a").Serving().Succeeded().Deleting(), member("b").Serving().Succeeded().Deleting()),
			[]string{"waiting a: LastOwner", "waiting b: LastOwner"}},
		{"a serving pod on its way out replaces nothing",
			group(workload(), member("a").Serving(), member("b").Serving().Succeeded().Deleting(), member("c").Serving().Failed()),
			[]string{"release b: ServingPodDeleted", "waiting c: AwaitingReplacement"}},
		{"a serving pod that still runs stays",
			group(workload().Evicted(), member("a").Serving(), member("b").Serving().Deleting()),
			[]string{"waiting b: StillRunning"}},
		{"a StatefulSet's prebuilt Workload",
			objects{prebuilt("a"), prebuilt("b").Failed().Deleting(), fixture.Workload("g").OwnedBy(fixture.Other("apps/v1", "StatefulSet", "s"))},
			[]string{"release b: ServingPodDeleted"}},

		{"no Workload, and all ended and deleted",
			objects{member("a").Succeeded().Deleting(), member("b").Failed().Deleting()},
			[]string{"release a: GroupDeleted", "release b: GroupDeleted"}},
		{"no Workload, a second short of the minimum age",
			objects{member("a").Succeeded().Deleting(), member("b").Failed().Deleting().CreatedAt(fixture.Ago(119 * time.Second))},
			[]string{"waiting a: TooYoung", "waiting b: TooYoung"}},
		{"no Workload, at the minimum age",
			objects{member("a").Failed().Deleting().CreatedAt(fixture.Ago(2 * time.Minute))},
			[]string{"release a: GroupDeleted"}},
		{"no Workload, and one is not deleted",
			objects{member("a").Succeeded().Deleting(), member("b").Succeeded()},
			[]string{"waiting a: NoWorkload", "waiting b: NoWorkload"}},
		{"no Workload, and the group is full again, however young",
			objects{member("a"), member("b").Failed(), member("c").Gated().CreatedAt(fixture.Now)},
			[]string{"release b: Replaced"}},
		{"no Workload, and the group is short",
			objects{member("a"), member("b").Failed(), member("c").Failed()},
			[]string{"waiting b: NoWorkload", "waiting c: NoWorkload"}},
		{"no Workload, and no size to count against",
			objects{member("a"), member("b").Failed().Annotate(kueue.GroupSizeAnnotation, "two"), member("c").Gated()},
			[]string{"waiting b: NoWorkload"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, fake.New(tc.given...).Settle(t, subject))
		})
	}
}

func TestAnUnreadWorkloadIsNotAMissingOne(t *testing.T) {
	for _, cause := range []fault.Cause{fault.Forbidden, fault.ServerError, fault.WebhookDown, fault.NotServed, fault.NotSaved} {
		t.Run(string(cause), func(t *testing.T) {
			cluster := fake.New(member("a").Failed().Deleting())
			cluster.Before = fake.Refuse(fake.Get, "Workload", cause)
			assert.Equal(t, []string{"unknown a: " + string(cause)}, cluster.Settle(t, subject))
		})
	}
}

func TestAYoungGroupIsLookedAtAgainWhenOldEnough(t *testing.T) {
	_, timers := fake.New(member("a").Failed().Deleting().CreatedAt(fixture.Ago(30*time.Second))).Timers(t.Context(), subject)
	assert.Equal(t, []time.Time{fixture.Now.Add(90 * time.Second)}, timers)
}
