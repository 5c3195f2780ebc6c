package workloadgc_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/handlers/podfinalizer"
	"github.com/epilog-k8s/epilog/handlers/slicereplacer"
	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

type objects = []fixture.Builder

// Built Workloads finish an hour ago, so under this policy they have just expired.
func anHour() policy.Policy { return keeping(time.Hour) }

func keeping(retention time.Duration) policy.Policy {
	return policy.Policy{Retention: &retention, MinAge: 2 * time.Minute}
}

func job() *fixture.JobBuilder                   { return fixture.Job("j") }
func workload() *fixture.WorkloadBuilder         { return fixture.Workload("w").For(job()).Reserved() }
func slice(name string) *fixture.WorkloadBuilder { return fixture.Slice(name, job()).Reserved() }

var deleted = []string{"delete w: RetentionExpired"}

func waits(reason string) []string { return []string{"waiting w: " + reason} }

func TestCollection(t *testing.T) {
	const foreign = "example.com/audit"
	member := func() *fixture.PodBuilder { return fixture.Pod("p").Group("w", 1).Succeeded() }
	group := func() *fixture.WorkloadBuilder {
		return fixture.GroupWorkload("w", 1).OwnedBy(member()).Finished("Succeeded")
	}
	single := fixture.Workload("w").For(fixture.Pod("p")).Finished("Succeeded")
	old := func() *fixture.WorkloadBuilder { return slice("w").Replaced() }
	next := func() *fixture.WorkloadBuilder { return slice("x").Replaces("w") }

	for _, tc := range []struct {
		name  string
		given objects
		want  []string
	}{
		{"unfinished, however old", objects{workload()}, nil},
		{"deactivated, but unfinished", objects{workload().Deactivated().Evicted()}, nil},
		{"deleted, but unfinished", objects{workload().Deleting()}, nil},
		{"Finished is False", objects{workload().Condition("Finished", "False", "Succeeded", fixture.Ago(2*time.Hour))}, nil},
		{"finished at no stated time", objects{workload().FinishedAt("Succeeded", time.Time{}.Add(time.Nanosecond))}, nil},
		{"a second before expiry", objects{workload().FinishedAt("Succeeded", fixture.Ago(time.Hour-time.Second))}, nil},
		{"at expiry", objects{workload().Finished("Succeeded")}, deleted},
		{"failed", objects{workload().Finished("Failed")}, deleted},
		{"finished by Kueue 0.6", objects{workload().Finished("JobFinished")}, deleted},
		{"without the finalizer", objects{workload().Finished("Succeeded").Released()}, deleted},
		{"with someone else's finalizer too",
			objects{workload().Finished("Succeeded").Finalizers(kueue.WorkloadFinalizer, foreign)},
			[]string{"delete w: RetentionExpired", "waiting w: ForeignFinalizer"}},
		{"already deleted, with someone else's finalizer too",
			objects{workload().Finished("Succeeded").Deleting().Finalizers(foreign, kueue.WorkloadFinalizer)},
			[]string{"release w: AlreadyDeleted", "waiting w: ForeignFinalizer"}},
		{"already deleted, with only someone else's", objects{workload().Finished("Succeeded").Deleting().Finalizers(foreign)}, waits("ForeignFinalizer")},

		{"another reason, and the job runs", objects{job(), workload().Finished("OutOfSync")}, waits("OwnerUnfinished")},
		{"another reason, and the job is being deleted", objects{job().Deleting().Finalizers(foreign), workload().Finished("OutOfSync")}, waits("OwnerUnfinished")},
		{"another reason, and the job has ended", objects{job().Complete(), workload().Finished("OutOfSync")}, deleted},
		{"another reason, and the job is gone", objects{workload().Finished("OwnerNotFound")}, deleted},
		{"another reason, and the job's name was reused", objects{job().WithUID("new"), workload().Finished("OutOfSync")}, deleted},
		{"another reason, and too young to call the job gone", objects{workload().Finished("OutOfSync").CreatedAt(fixture.Ago(time.Minute))}, waits("TooYoung")},
		{"another reason, and an owner whose end cannot be told",
			objects{fixture.Other("example.com/v1", "Trainer", "t"), fixture.Workload("w").For(fixture.Other("example.com/v1", "Trainer", "t")).Finished("OutOfSync")},
			waits("OwnerUnfinished")},

		{"a member still holds its finalizer", objects{group(), member()}, waits("PodsNotReleased")},
		{"a member named by annotation does", objects{group(), member().GroupByAnnotation()}, waits("PodsNotReleased")},
		{"a member that has lost Kueue's label does", objects{group(), member().Without(kueue.ManagedLabel)}, waits("PodsNotReleased")},
		{"members go first for a deleted Workload too", objects{group().Deleting(), member()}, waits("PodsNotReleased")},
		{"the members are released", objects{group(), member().Released()}, deleted},
		{"a single pod still holds its finalizer", objects{single, fixture.Pod("p").Succeeded()}, waits("PodsNotReleased")},
		{"that pod is a namesake", objects{single, fixture.Pod("p").WithUID("new")}, deleted},

		{"the first slice of a running job", objects{job(), old(), next().FirstSlice("w")}, waits("FirstSlice")},
		{"the first slice, which someone deleted", objects{job(), old().Deleting(), next().FirstSlice("w")}, []string{"release w: AlreadyDeleted"}},
		{"the first slice of a job that Kueue calls done",
			objects{job(), old(), next().FirstSlice("w").FinishedAt("Succeeded", fixture.Now)}, deleted},
		{"a middle slice", objects{job(), slice("v").FinishedAt(kueue.SliceReplaced, fixture.Now), old().Replaces("v"), next().FirstSlice("v")}, deleted},
		{"a middle slice whose own successor was collected", objects{job(), old(), slice("z").Replaces("y")}, deleted},
		{"a middle slice that links an unfinished one", objects{job(), slice("v"), old().Replaces("v"), next()}, waits("PredecessorUnfinished")},
		{"a middle slice without its job's label", objects{job(), old().Replaces("v").Without(kueue.JobUIDLabel), next()}, deleted},
		{"finished slices in a cycle", objects{job(), old().Replaces("v"), slice("v").Replaces("w").FinishedAt(kueue.SliceReplaced, fixture.Now), next()}, deleted},
		{"a slice whose successor is being deleted", objects{job(), old(), next().Deleting()}, waits("OwnerUnfinished")},
		{"a slice with an ordinary admission check",
			objects{job(), fixture.AdmissionCheck("c", "example.com/provisioner"), old().Check("c"), next()}, deleted},
		{"a slice whose admission check is gone", objects{job(), old().Check("c"), next()}, []string{"unknown w: Gone"}},

		{"a MultiKueue slice, by cluster name", objects{job(), old().OnCluster("worker"), next()}, waits("MultiKueueJobRunning")},
		{"a MultiKueue slice, by its successor's", objects{job(), old(), next().OnCluster("worker")}, waits("MultiKueueJobRunning")},
		{"a MultiKueue slice, by admission check",
			objects{job(), fixture.AdmissionCheck("c", kueue.MultiKueueController), old().Check("c"), next()}, waits("MultiKueueJobRunning")},
		{"a MultiKueue slice that someone deleted", objects{job(), old().OnCluster("worker").Deleting(), next()}, waits("MultiKueueJobRunning")},
		{"a MultiKueue slice whose job has ended", objects{job().Complete(), old().OnCluster("worker")}, deleted},
		{"a MultiKueue manager's finished Workload", objects{workload().OnCluster("worker").Finished("Succeeded")}, deleted},
		{"a MultiKueue worker's copy", objects{workload().Finished("Succeeded").Label(kueue.MultiKueueOriginLabel, "manager")}, waits("MultiKueueCopy")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, fake.New(tc.given...).Settle(t, workloadgc.New(anHour())))
		})
	}
}

func TestWithoutARetentionOnlyWhatWasDeletedGoes(t *testing.T) {
	cluster := fake.New(workload().Finished("Succeeded"), fixture.Workload("deleted").Finished("Succeeded").Deleting())
	assert.Equal(t, []string{"release deleted: AlreadyDeleted"}, cluster.Settle(t, workloadgc.New(policy.Policy{})))
	assert.Len(t, cluster.All(object.WorkloadKind), 1)
}

func TestARetainedWorkloadIsLookedAtAgainAtExpiry(t *testing.T) {
	cluster := fake.New(workload().Finished("Succeeded"))
	_, timers := cluster.Timers(t.Context(), workloadgc.New(keeping(90*time.Minute)))
	assert.Equal(t, []time.Time{fixture.Now.Add(30 * time.Minute)}, timers)
}

func TestKueuesWordNeedsNoFurtherRead(t *testing.T) {
	cluster := fake.New(workload().Finished("Succeeded"))
	cluster.Sweep(t.Context(), true, workloadgc.New(anHour()))
	var verbs []fake.Verb
	for _, r := range cluster.Requests() {
		verbs = append(verbs, r.Verb)
	}
	assert.Equal(t, []fake.Verb{fake.List, fake.Get, fake.Get, fake.Patch, fake.Delete}, verbs, "the reads are for holds on the namespace and the job")
}

func TestWhatCannotBeReadKeepsTheWorkload(t *testing.T) {
	for _, tc := range []struct {
		name   string
		given  fixture.Builder
		refuse func(fake.Request) error
		want   string
	}{
		{"an owner that we may not read", workload().Finished("OutOfSync"), fake.Refuse(fake.Get, "Job", fault.Forbidden), "Forbidden"},
		{"an owner of a kind that is not served", workload().Finished("OutOfSync"), fake.Refuse(fake.Get, "Job", fault.NotServed), "KindNotServed"},
		{"an owner that the file lacks", workload().Finished("OutOfSync"), fake.Refuse(fake.Get, "Job", fault.NotSaved), "NotInInput"},
		{"a group's pods", fixture.GroupWorkload("w", 1).Finished("Succeeded"), fake.Refuse(fake.List, "Pod", fault.Forbidden), "Forbidden"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New(tc.given)
			cluster.Before = tc.refuse
			assert.Equal(t, []string{"unknown w: " + tc.want}, cluster.Settle(t, workloadgc.New(anHour())))
		})
	}
}

func TestOneSweepIsEnoughForAllHandlersTogether(t *testing.T) {
	member := fixture.Pod("p").Group("g", 1).Succeeded()
	for _, tc := range []struct {
		name  string
		given objects
		want  []string
	}{
		{"members, then their Workload",
			objects{member, fixture.GroupWorkload("g", 1).OwnedBy(member).Finished("Succeeded")},
			[]string{"delete g: RetentionExpired", "release p: GroupFinished"}},
		{"a slice is finished, then collected with the one that linked it",
			objects{job(), slice("a"), slice("b").Replaces("a").Replaced(), slice("c").Replaces("b")},
			[]string{"delete a: RetentionExpired", "delete b: RetentionExpired", "finish a: WorkloadSliceReplaced"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			p := keeping(0)
			assert.Equal(t, tc.want, fake.New(tc.given...).Settle(t, podfinalizer.New(p), slicereplacer.New(p), workloadgc.New(p)))
		})
	}
}

func TestFilter(t *testing.T) {
	for _, tc := range []struct {
		name string
		how  handler.EventType
		seen fixture.Builder
		want bool
	}{
		{"unfinished", handler.Updated, workload(), false},
		{"finished", handler.Updated, workload().Finished("Succeeded"), true},
		{"gone", handler.Deleted, workload().Finished("Succeeded"), false},
		{"hanging on Kueue's finalizer", handler.Updated, workload().Finished("Succeeded").Deleting(), true},
		{"hanging on another", handler.Updated, workload().Finished("Succeeded").Deleting().Finalizers("example.com/x"), false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			_, got := workloadgc.New(anHour()).Filter(tc.how, fixture.Object(tc.seen))
			assert.Equal(t, tc.want, got)
		})
	}
}
