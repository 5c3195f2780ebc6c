package workloadgc_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/property"
)

func under(t require.TestingT, text string) handler.Handler {
	p, err := policy.Parse(strings.NewReader(text))
	require.NoError(t, err)
	return workloadgc.New(p)
}

func namespace() *fixture.OtherBuilder {
	return fixture.Other("v1", "Namespace", fixture.Namespace).In("")
}

func TestPolicies(t *testing.T) {
	const key = policy.RetentionKey
	w := func() *fixture.WorkloadBuilder { return workload().Finished("Succeeded") }
	nth := func(name string, hours int) *fixture.WorkloadBuilder {
		return fixture.Workload(name).FinishedAt("Succeeded", fixture.Ago(time.Duration(hours)*time.Hour))
	}
	inQueue := func(b *fixture.WorkloadBuilder) *fixture.WorkloadBuilder {
		b.Workload.Spec.QueueName = "other"
		return b
	}
	invalid := []string{"unknown w: InvalidRetention"}
	group := func(name string, hours int) *fixture.WorkloadBuilder {
		return nth(name, hours).Annotate(kueue.GroupWorkloadAnnotation, "true")
	}
	const keepFailures = `{default: 0s, rules: [{match: {outcomes: failed}, keepFor: 30d}]}`
	const lastFailure = `{default: 0s, rules: [{match: {outcomes: failed}, keepFor: 0s, keepLast: 1}]}`

	for _, tc := range []struct {
		name, policy string
		given        objects
		want         []string
	}{
		{"no rule and no default keeps", `rules: [{match: {namespaces: b}, keepFor: 0s}]`, objects{w()}, nil},
		{"the first match wins", `rules: [{match: {queues: lq}, keepFor: forever}, {keepFor: 0s}]`, objects{w()}, nil},
		{"all parts of a match must hold", `rules: [{match: {ownerKinds: job.batch, outcomes: failed}, keepFor: 0s}]`, objects{w()}, nil},
		{"and do", `rules: [{match: {ownerKinds: [Job], outcomes: succeeded, namespaces: team-a, labels: "tier!=gold"}, keepFor: 1h}]`, objects{w()}, deleted},
		{"an unclear reason is no success", `rules: [{match: {outcomes: succeeded}, keepFor: 0s}]`, objects{workload().Finished("JobFinished")}, nil},

		{"a group that failed", keepFailures, objects{group("w", 1).PodsSucceeded(0, 2)}, nil},
		{"a group that succeeded", keepFailures, objects{group("w", 1).PodsSucceeded(2, 2)}, deleted},
		{"a group that does not say may have failed", keepFailures, objects{group("w", 1)}, nil},
		{"or succeeded", `{default: 30d, rules: [{match: {outcomes: failed}, keepFor: 0s}]}`, objects{group("w", 1)}, nil},
		{"and goes when either would", keepFailures, objects{group("w", 30*24)}, deleted},
		{"it may be the last failure", lastFailure, objects{group("w", 1), group("a", 2).PodsSucceeded(0, 2)},
			[]string{"waiting a: KeepLast", "waiting w: KeepLast"}},
		{"it has a place in a rule for any outcome", `rules: [{keepFor: 2h, keepLast: 1}]`, objects{group("a", 1), group("w", 3)}, deleted},

		{"a namespace sets one where there is none", `{}`, objects{w(), namespace().Label(key, "30m")}, deleted},
		{"a namespace lengthens", `default: 0s`, objects{w(), namespace().Annotate(key, "Forever")}, nil},
		{"the Workload's own is nearer", `default: 7d`, objects{w().Label(key, "1h"), namespace().Annotate(key, "7d")}, deleted},
		{"a namespace's forever beats it", `default: 0s`, objects{w().Label(key, "0s"), namespace().Annotate(key, "forever")}, nil},
		{"so may a namespace's that cannot be read", `{}`, objects{w().Label(key, "0s"), namespace().Annotate(key, "for ever")}, invalid},
		{"a rule's forever beats the Workload's", `rules: [{keepFor: forever}]`, objects{w().Label(key, "0s")}, nil},
		{"and the namespace's", `rules: [{keepFor: forever}]`, objects{w(), namespace().Label(key, "0s")}, nil},
		{"but only where it is the first to match", `rules: [{match: {queues: lq}, keepFor: 7d}, {keepFor: forever}]`, objects{w().Label(key, "0s")}, deleted},
		{"the default is no rule", `default: forever`, objects{w().Label(key, "0s")}, deleted},
		{"of label and annotation the longer wins", `default: 0s`, objects{w().Label(key, "7d").Annotate(key, "0s")}, nil},
		{"one that cannot be read keeps", `default: 0s`, objects{w().Annotate(key, "a week")}, invalid},
		{"on the namespace too", `default: 0s`, objects{w(), namespace().Label(key, "")}, invalid},

		{"the last two stay", `rules: [{keepFor: 0s, keepLast: 2}]`, objects{nth("a", 1), nth("w", 3), nth("z", 2)},
			[]string{"delete w: RetentionExpired", "waiting a: KeepLast", "waiting z: KeepLast"}},
		{"the unexpired count among the last", `rules: [{keepFor: 2h, keepLast: 1}]`, objects{nth("a", 1), nth("w", 3)}, deleted},
		{"those with their own retention do not", `rules: [{keepFor: 2h, keepLast: 1}]`, objects{nth("a", 1).Label(key, "7d"), nth("w", 3)}, waits("KeepLast")},
		{"nor another namespace's", `rules: [{keepFor: 2h, keepLast: 1}]`, objects{nth("a", 1).In("b"), nth("w", 3)}, waits("KeepLast")},
		{"nor another queue's", `rules: [{keepFor: 2h, keepLast: {count: 1, per: queue}}]`, objects{inQueue(nth("a", 1)), nth("w", 3)}, waits("KeepLast")},
		{"nor another label value's", `rules: [{keepFor: 2h, keepLast: {count: 1, per: "label:app"}}]`, objects{nth("a", 1).Label("app", "x"), nth("w", 3)}, waits("KeepLast")},

		{"the first slice may go", `{default: 0s, keepFirstSlice: false}`, objects{job(), slice("w").Replaced(), slice("x").Replaces("w").FirstSlice("w")}, deleted},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, fake.New(tc.given...).Settle(t, under(t, tc.policy)))
		})
	}
}

func TestAnUnreadNamespaceMayHaveALongerRetention(t *testing.T) {
	for text, want := range map[string][]string{"default: 0s": {"unknown w: Forbidden"}, "default: 7d": nil} {
		cluster := fake.New(workload().Finished("Succeeded"))
		cluster.Before = fake.Refuse(fake.Get, "Namespace", fault.Forbidden)
		assert.Equal(t, want, cluster.Settle(t, under(t, text)))
	}
}

func TestAnUnreadNamespaceMayKeepForeverWhatOverridesTheRules(t *testing.T) {
	cluster := fake.New(workload().Finished("Succeeded").Label(policy.RetentionKey, "0s"))
	cluster.Before = fake.Refuse(fake.Get, "Namespace", fault.Forbidden)
	assert.Equal(t, []string{"unknown w: Forbidden"}, cluster.Settle(t, under(t, `{}`)))
}

func TestAVariantFollowsItsParent(t *testing.T) {
	// Variants finish a moment after their parent, so they would rank before it.
	family := func(name string, hours int) objects {
		at := fixture.Ago(time.Duration(hours) * time.Hour)
		parent := fixture.Workload(name).For(fixture.Job(name)).FinishedAt("Succeeded", at)
		return objects{
			fixture.Variant(name+"-spot", parent).FinishedAt("Succeeded", at.Add(time.Second)),
			fixture.Variant(name+"-reserved", parent).FinishedAt("Succeeded", at.Add(time.Second)),
			parent.Label("kueue.x-k8s.io/concurrent-admission-parent", "true"),
		}
	}
	variant := func() *fixture.WorkloadBuilder {
		return fixture.Variant("w", fixture.Workload("parent")).Finished("Succeeded")
	}

	for _, tc := range []struct {
		name, policy string
		given        objects
		want         []string
	}{
		{"three jobs fill three places", `rules: [{keepFor: 0s, keepLast: 3}]`, slices.Concat(family("a", 1), family("b", 2), family("c", 3)),
			[]string{"waiting a: KeepLast", "waiting b: KeepLast", "waiting c: KeepLast"}},
		{"only the parent is deleted", `rules: [{keepFor: 0s, keepLast: 1}]`, slices.Concat(family("a", 1), family("b", 2)),
			[]string{"delete b: RetentionExpired", "waiting a: KeepLast"}},
		{"a rule that only the parent matches", `{default: 0s, rules: [{match: {ownerKinds: Job}, keepFor: 7d}]}`, family("a", 1), nil},
		{"the parent is unfinished", `default: 0s`, objects{fixture.Workload("parent"), variant()}, nil},
		{"the parent is gone", `rules: [{keepFor: 0s, keepLast: 3}]`, objects{variant()}, deleted},
		{"it was deleted, and hangs", `{}`, objects{fixture.Workload("parent"), variant().Finalizers(kueue.WorkloadFinalizer).Deleting()},
			[]string{"release w: AlreadyDeleted"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			findings, _ := fake.New(tc.given...).Sweep(t.Context(), false, under(t, tc.policy))
			assert.Equal(t, tc.want, findings.Lines())
		})
	}
}

func TestAVariantsHoldOrRetentionKeepsItsParent(t *testing.T) {
	parent := func() *fixture.WorkloadBuilder { return workload().Finished("Succeeded") }
	labelled := func() *fixture.WorkloadBuilder {
		return parent().Label("kueue.x-k8s.io/concurrent-admission-parent", "true")
	}
	variant := func() *fixture.WorkloadBuilder { return fixture.Variant("v", parent()).Finished("Succeeded") }
	withoutJobUID := func(b *fixture.WorkloadBuilder) *fixture.WorkloadBuilder {
		delete(b.Workload.Labels, kueue.JobUIDLabel)
		return b
	}

	for _, tc := range []struct {
		name  string
		given objects
		want  []string
	}{
		{"a hold", objects{labelled(), variant().Label(policy.HoldKey, "true")}, waits("Held")},
		{"a hold, and the parent is deleted", objects{labelled().Deleting(), variant().Annotate(policy.HoldKey, "true")}, waits("Held")},
		{"a hold, without the job's UID", objects{withoutJobUID(labelled()), withoutJobUID(variant()).Label(policy.HoldKey, "true")}, waits("Held")},
		{"forever", objects{labelled(), variant().Label(policy.RetentionKey, "forever")}, waits("VariantRetained")},
		{"a longer retention", objects{labelled(), variant().Annotate(policy.RetentionKey, "7d")}, waits("VariantRetained")},
		{"one that cannot be read", objects{labelled(), variant().Annotate(policy.RetentionKey, "a week")}, waits("VariantRetained")},
		{"one that has run out", objects{labelled(), variant().Label(policy.RetentionKey, "1m")}, deleted},
		{"neither", objects{labelled(), variant()}, deleted},
	} {
		t.Run(tc.name, func(t *testing.T) {
			findings, _ := fake.New(tc.given...).Sweep(t.Context(), false, under(t, `default: 0s`))
			assert.Equal(t, tc.want, slices.DeleteFunc(findings.Lines(), func(line string) bool { return strings.Contains(line, " v:") }))
		})
	}

	t.Run("an ordinary Workload costs no listing but the sweep's", func(t *testing.T) {
		cluster := fake.New(parent())
		cluster.Sweep(t.Context(), true, under(t, `default: 0s`))
		assert.Len(t, cluster.Requests(fake.List), 1)
	})
}

func TestReplacedSlicesTakeNoPlaceAmongTheLast(t *testing.T) {
	of := func(job, name, reason string, hours int) *fixture.WorkloadBuilder {
		return fixture.Workload(name).For(fixture.Job(job)).FinishedAt(reason, fixture.Ago(time.Duration(hours)*time.Hour))
	}
	given := objects{
		of("a", "a", "Succeeded", 5), of("b", "b", "Succeeded", 4),
		of("e", "e1", kueue.SliceReplaced, 3), of("e", "e2", kueue.SliceReplaced, 2).Replaces("e1"), of("e", "e3", "Succeeded", 1).Replaces("e2"),
	}
	for text, want := range map[string][]string{
		`rules: [{keepFor: 0s, keepLast: 3}]`:                                           {"a", "b", "e3"},
		`rules: [{match: {outcomes: replaced}, keepFor: 0s, keepLast: 1}]`:              {"a", "b", "e2", "e3"},
		`rules: [{match: {outcomes: [succeeded, replaced]}, keepFor: 0s, keepLast: 3}]`: {"e1", "e2", "e3"},
	} {
		cluster := fake.New(given...)
		cluster.Settle(t, under(t, text))
		var left []string
		for _, w := range cluster.All(object.WorkloadKind) {
			left = append(left, w.Header().Name)
		}
		assert.Equal(t, want, left, text)
	}
}

func TestExactlyTheLastNStay(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		keep, ages := rapid.IntRange(1, 5).Draw(t, "keep"), rapid.SliceOfN(rapid.IntRange(1, 4), 1, 12).Draw(t, "ages")
		var given objects
		for i, age := range ages {
			given = append(given, fixture.Workload(fmt.Sprint("w", i)).FinishedAt("Succeeded", fixture.Ago(time.Duration(age)*time.Hour)))
		}
		cluster := fake.New(given...)
		cluster.Settle(t, under(t, fmt.Sprintf(`rules: [{keepFor: 0s, keepLast: %d}]`, keep)))

		var left []int
		for _, obj := range cluster.All(object.WorkloadKind) {
			left = append(left, int(fixture.Now.Sub(object.LastTransition(obj)).Hours()))
		}
		slices.Sort(ages)
		require.ElementsMatch(t, ages[:min(keep, len(ages))], left)
	})
}

func TestASweepOfManyNamespacesHonoursEach(t *testing.T) {
	const teams = 40
	for name, mayList := range map[string]bool{"listed": true, "read one by one": false} {
		t.Run(name, func(t *testing.T) {
			var given objects
			for i := range teams {
				team := fmt.Sprint("team-", 10+i)
				ns, w := fixture.Other("v1", "Namespace", team).In(""), fixture.Workload(team).In(team).Finished("Succeeded")
				switch i {
				case teams - 1:
					ns.Label(policy.RetentionKey, "30m")
				case teams - 2:
					ns.Label(policy.RetentionKey, "forever")
					w.FinishedAt("Succeeded", fixture.Ago(9*time.Hour))
				}
				given = append(given, ns, w)
			}
			cluster := fake.New(given...)
			var reads atomic.Int32
			cluster.Before = func(r fake.Request) error {
				if r.Kind == object.NamespaceKind && r.Verb == fake.Get {
					reads.Add(1)
				} else if r.Kind == object.NamespaceKind && !mayList {
					return fault.New(fault.Forbidden, "refused by the test")
				}
				return nil
			}
			config, findings := cluster.Config(true, workloadgc.New(policy.Policy{Retention: new(2 * time.Hour)}))

			assert.False(t, engine.New(config).Sweep(t.Context()).Failed)
			assert.Equal(t, []string{"delete team-49: RetentionExpired"}, findings.Lines())
			assert.Equal(t, mayList, reads.Load() < teams)
		})
	}
}
