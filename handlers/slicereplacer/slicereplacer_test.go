package slicereplacer_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/epilog-k8s/epilog/handlers/slicereplacer"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/property"
)

type objects = []fixture.Builder

var subject = slicereplacer.New(policy.Policy{})

// All slices are made in the same second. B replaces A, and C replaces B.
func slice(name string) *fixture.WorkloadBuilder { return fixture.Slice(name, fixture.Job("j")) }
func a() *fixture.WorkloadBuilder                { return slice("a") }
func b() *fixture.WorkloadBuilder                { return slice("b").Replaces("a") }
func c() *fixture.WorkloadBuilder                { return slice("c").Replaces("b") }

func finishes(names ...string) []string {
	var lines []string
	for _, name := range names {
		lines = append(lines, "finish "+name+": WorkloadSliceReplaced")
	}
	return lines
}

func TestChains(t *testing.T) {
	notViable, invalid := []string{"waiting a: SuccessorNotViable"}, []string{"waiting b: InvalidLink"}
	for _, tc := range []struct {
		name  string
		given objects
		want  []string
	}{
		{"the successor is pending", objects{a().Reserved(), b()}, nil},
		{"the successor has quota, though its checks are pending", objects{a().Reserved(), b().Reserved().Check("slow")}, finishes("a")},
		{"three with quota", objects{a().Reserved(), b().Reserved(), c().Reserved()}, finishes("a", "b")},
		{"links decide, not names or times",
			objects{slice("z").Reserved().CreatedAt(fixture.Now), slice("y").Replaces("z").Reserved()}, finishes("z")},
		{"variants copy their parent's link", objects{a().Reserved(), b(), fixture.Variant("b-spot", b()).Reserved()}, nil},
		{"the third is pending", objects{a().Reserved(), b().Reserved(), c()}, finishes("a")},
		{"evicted but still holding quota, with a pending successor", objects{a().Reserved().Evicted(), b()}, []string{"waiting a: SuccessorPending"}},
		{"evicted, and the successor has quota", objects{a().Reserved().Evicted(), b().Reserved()}, finishes("a")},
		{"the successor is evicted", objects{a().Reserved(), b().Reserved().Evicted()}, notViable},
		{"the successor is deleting", objects{a().Reserved(), b().Reserved().Deleting()}, notViable},
		{"the successor is deactivated", objects{a().Reserved(), b().Reserved().Deactivated()}, notViable},
		{"the successor has finished", objects{a().Reserved(), b().Reserved().Finished("OutOfSync")}, nil},
		{"the successor was replaced by one that is gone", objects{a().Reserved(), b().Reserved().Replaced()}, nil},
		{"through a slice that was replaced", objects{a().Reserved(), b().Reserved().Replaced(), c().Reserved()}, finishes("a")},
		{"through a slice that is evicted", objects{a().Reserved(), b().Reserved().Evicted(), c().Reserved()}, finishes("a", "b")},
		{"not through a slice that ended otherwise", objects{a().Reserved(), b().Finished("OutOfSync"), c().Reserved()}, nil},
		{"not across a gap", objects{a().Reserved(), c().Reserved()}, nil},
		{"a fork finishes only its root", objects{a().Reserved(), b().Reserved(), slice("b2").Replaces("a").Reserved()}, finishes("a")},
		{"already finished", objects{a().Reserved().Finished("OutOfSync"), b().Reserved()}, nil},
		{"it lost its quota, and the successor waits", objects{a().Evicted().Unreserved(), b()}, finishes("a")},
		{"it lost its quota, and the successor is evicted", objects{a().Unreserved(), b().Evicted()}, notViable},
		{"two wait behind a slice that runs", objects{a().Reserved(), b(), c()}, nil},
		{"a link to another namespace",
			objects{a().Reserved(), a().In("team-b").Reserved(), b().Reserved().Annotate(kueue.ReplacesAnnotation, "team-b/a")}, invalid},
		{"a link without a namespace", objects{a().Reserved(), b().Reserved().Annotate(kueue.ReplacesAnnotation, "a")}, invalid},
		{"a link to an earlier job of the same name", objects{fixture.Slice("a", fixture.Job("j").WithUID("earlier")).Reserved(), b().Reserved()}, invalid},
		{"a link between Workloads without an owner", objects{fixture.Workload("a").Reserved(), fixture.Workload("b").Replaces("a").Reserved()}, nil},
		{"a link to itself", objects{b().Replaces("b").Reserved()}, invalid},
		{"a cycle, and a slice that leads into it",
			objects{a().Replaces("b").Reserved(), b().Reserved(), c().Reserved()},
			[]string{"waiting a: InvalidLink", "waiting b: InvalidLink", "waiting c: InvalidLink"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, fake.New(tc.given...).Settle(t, subject))
		})
	}
}

func TestALongChainTakesOneDecision(t *testing.T) {
	const length = 2000
	var chain objects
	for i := range length {
		chain = append(chain, slice(fmt.Sprint("s", i)).Replaces(fmt.Sprint("s", i-1)).Reserved())
	}
	cluster := fake.New(chain...)
	cluster.PageSize = length
	findings, _ := cluster.Sweep(t.Context(), true, subject)
	assert.Len(t, findings.All(), length-1)
	assert.Len(t, cluster.Requests(fake.List), 2, "the sweep's listing, and the owner's")
}

func TestASuccessorEvictedJustBeforeTheWriteStopsIt(t *testing.T) {
	cluster := fake.New(a().Reserved(), b().Reserved())
	cluster.Before = func(r fake.Request) error {
		if r.Verb == fake.Get && r.Name == "b" {
			cluster.Put(fixture.Object(b().Reserved().Evicted()))
		}
		return nil
	}
	findings, _ := cluster.Sweep(t.Context(), true, subject)
	assert.Equal(t, []string{"waiting a: SuccessorNotViable"}, findings.Lines())
	assert.Empty(t, cluster.Requests(fake.Patch))
}

func TestFilter(t *testing.T) {
	for _, tc := range []struct {
		name string
		how  handler.EventType
		seen fixture.Builder
		want bool
	}{
		{"a successor", handler.Updated, b().Reserved(), true},
		{"a pending successor, whose predecessor may have no quota", handler.Added, b(), true},
		{"a first slice that runs", handler.Updated, a().Reserved(), false},
		{"a slice that loses its quota", handler.Updated, a().Unreserved(), true},
		{"the same in a sweep, which meets the successor anyway", handler.Listed, a().Unreserved(), false},
		{"a finished slice", handler.Updated, b().Replaced(), false},
		{"a deleted slice", handler.Deleted, b().Reserved(), false},
		{"an ordinary Workload", handler.Updated, fixture.Workload("w").For(fixture.Job("j")), false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			_, got := subject.Filter(tc.how, fixture.Object(tc.seen))
			assert.Equal(t, tc.want, got)
		})
	}
}

func TestNoSliceEndsWithoutALiveSuccessor(t *testing.T) {
	states := []func(*fixture.WorkloadBuilder) *fixture.WorkloadBuilder{
		(*fixture.WorkloadBuilder).Reserved, (*fixture.WorkloadBuilder).Reserved, (*fixture.WorkloadBuilder).Unreserved,
		(*fixture.WorkloadBuilder).Evicted, (*fixture.WorkloadBuilder).Replaced, (*fixture.WorkloadBuilder).Deleting,
	}
	property.Check(t, func(t *rapid.T) {
		var given objects
		n := rapid.IntRange(1, 7).Draw(t, "slices")
		for i := range n {
			w := slice(fmt.Sprint("s", i)).Replaces(fmt.Sprint("s", rapid.IntRange(-1, n-1).Draw(t, "link")))
			for _, state := range rapid.SliceOfN(rapid.SampledFrom(states), 0, 2).Draw(t, "states") {
				state(w)
			}
			given = append(given, w)
		}
		cluster := fake.New(given...)
		cluster.Settle(t, subject)

		var after []*object.Workload
		for _, obj := range cluster.All(object.WorkloadKind) {
			after = append(after, obj.(*object.Workload))
		}
		siblings := kueue.NewSiblings(after)
		for _, written := range cluster.Requests(fake.Patch) {
			old := siblings[written.Ref]
			require.True(t, slices.ContainsFunc(after, func(heir *object.Workload) bool {
				fit := !heir.Finished() && !heir.Evicted() && !heir.Deleting() && (heir.Reserved() || !old.Reserved())
				for range n {
					if heir = siblings.Predecessor(heir); heir == nil || heir == old {
						break
					}
				}
				return fit && heir == old
			}), "nothing carries on for %s", old.Name)
		}
	})
}
