package orphanworkload_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/handlers/orphanworkload"
	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

type objects = []fixture.Builder

var subject = orphanworkload.New(policy.Policy{MinAge: 2 * time.Minute})

func job() *fixture.JobBuilder           { return fixture.Job("j") }
func workload() *fixture.WorkloadBuilder { return fixture.Workload("job-w").For(job()).Reserved() }
func itsPod() *fixture.PodBuilder        { return fixture.PlainPod("p").Label(batch.JobUIDLabel, "uid-j") }

// stripped is what --cascade=orphan leaves.
func stripped(name string) *fixture.WorkloadBuilder {
	return fixture.Workload(name).Label(kueue.JobUIDLabel, "uid-j").Reserved()
}

func returned(name string) []string {
	return []string{"finish " + name + ": OwnerNotFound", "release " + name + ": OwnerNotFound"}
}

func TestOrphans(t *testing.T) {
	released, running := []string{"release job-w: OwnerNotFound"}, []string{"waiting job-w: PodsRunning"}
	member := func(name string) *fixture.PodBuilder { return fixture.Pod(name).Group("g", 2) }
	group := func() *fixture.WorkloadBuilder {
		return fixture.GroupWorkload("g", 2).OwnedBy(member("a"), member("b"))
	}
	foreground := func() *fixture.JobBuilder { return job().Deleting().Finalizers("foregroundDeletion") }
	custom := fixture.Other("example.com/v1", "Trainer", "t")

	for _, tc := range []struct {
		name  string
		given objects
		want  []string
	}{
		{"the job runs", objects{job(), workload()}, nil},
		{"the job has ended, which is Kueue's to record", objects{job().Complete(), workload()}, nil},
		{"the job is gone", objects{workload()}, returned("job-w")},
		{"a namesake has taken its place", objects{job().WithUID("new"), itsPod().Label(batch.JobUIDLabel, "new"), workload()}, returned("job-w")},
		{"the job is being deleted", objects{job().Deleting().Finalizers("example.com/backup"), workload().Deleting()}, []string{"waiting job-w: OwnerDeleting"}},
		{"the job's foreground deletion waits for it", objects{foreground(), workload().Deleting(), itsPod().Failed()}, []string{"release job-w: OwnerDeleted"}},
		{"the same, while a pod is stopping", objects{foreground(), workload().Deleting(), itsPod().Deleting()}, running},
		{"the same, before the garbage collector has deleted it", objects{foreground(), workload()}, nil},
		{"the job has that finalizer, but is not deleted", objects{job().Finalizers("foregroundDeletion"), workload().Deleting()}, []string{"waiting job-w: OwnerExists"}},
		{"it was deleted under a job that runs", objects{job(), workload().Deleting()}, []string{"waiting job-w: OwnerExists"}},
		{"it is one second old", objects{workload().CreatedAt(fixture.Ago(time.Second))}, []string{"waiting job-w: TooYoung"}},
		{"it is being deleted", objects{workload().Deleting()}, released},
		{"it has no finalizer", objects{workload().Released()}, returned("job-w")[:1]},
		{"it was finished, but the release never came", objects{workload().Finished("OwnerNotFound")}, released},
		{"it finished in the ordinary way", objects{workload().Finished("Succeeded")}, nil},
		{"an owner of another kind exists", objects{custom, fixture.Workload("w").For(custom)}, nil},
		{"or is gone", objects{fixture.Workload("w").For(custom)}, returned("w")},

		{"a pod still runs", objects{workload(), itsPod()}, running},
		{"a pod is still stopping", objects{workload().Deleting(), itsPod().Deleting()}, running},
		{"a pod may yet start", objects{workload(), itsPod().Gated()}, running},
		{"a pod is linked by its owner", objects{workload(), fixture.PlainPod("p").ControlledBy(job())}, running},
		{"a pod is linked by annotation", objects{workload(), fixture.PlainPod("p").Annotate(kueue.WorkloadAnnotation, "job-w")}, running},
		{"a pod is linked by the first slice", objects{workload().FirstSlice("s"), fixture.PlainPod("p").Annotate(kueue.FirstSliceAnnotation, "s")}, running},
		{"its pods have ended, and strangers run", objects{workload(), itsPod().Failed(), fixture.PlainPod("stranger")}, returned("job-w")},

		{"one of a group's owners remains", objects{group(), member("b").Failed()}, nil},
		{"a group's owners are gone, but a replacement is not yet one", objects{group(), member("c").Gated()}, []string{"waiting g: PodsRunning"}},
		{"a group's pods are all gone", objects{group()}, returned("g")},

		{"orphaned, and its pod runs on", objects{stripped("job-w"), itsPod()}, running},
		{"orphaned, and no pod is left", objects{stripped("job-w")}, returned("job-w")},
		{"orphaned, but the job is still there", objects{stripped("job-w"), job()}, nil},
		{"orphaned from a kind whose pods cannot be traced", objects{stripped("rayjob-w")}, []string{"unknown rayjob-w: PodsUntraceable"}},
		{"the same, traced", objects{stripped("rayjob-w"), fixture.PlainPod("p").Succeeded().Annotate(kueue.WorkloadAnnotation, "rayjob-w")}, returned("rayjob-w")},
		{"a prebuilt Workload", objects{fixture.Workload("job-w").Reserved()}, nil},
		{"a StatefulSet's, scaled to zero", objects{fixture.GroupWorkload("g", 1).Label(kueue.JobUIDLabel, "uid-s")}, nil},
		{"a MultiKueue worker's copy", objects{stripped("job-w").Label(kueue.MultiKueueOriginLabel, "manager")}, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, fake.New(tc.given...).Settle(t, subject))
		})
	}
}

func TestAnOwnerlessWorkloadDoesNotKeepATerminatingNamespace(t *testing.T) {
	namespace := func() *fixture.OtherBuilder { return fixture.Other("v1", "Namespace", fixture.Namespace).In("") }
	group := func() *fixture.WorkloadBuilder { return fixture.GroupWorkload("w", 1).Reserved() }
	prebuilt := fixture.Workload("w").Reserved().Deleting()
	released, running := []string{"release w: NamespaceTerminating"}, []string{"waiting w: PodsRunning"}

	for _, tc := range []struct {
		name  string
		given objects
		want  []string
	}{
		{"a group's", objects{namespace().Deleting(), group().Deleting()}, released},
		{"a StatefulSet's, scaled to zero", objects{namespace().Deleting(), group().Label(kueue.JobUIDLabel, "uid-s").Deleting()}, released},
		{"a prebuilt one", objects{namespace().Deleting(), prebuilt}, released},
		{"its pod has ended", objects{namespace().Deleting(), group().Deleting(), fixture.Pod("p").Group("w", 1).Failed().Deleting()}, released},
		{"its pod is still stopping", objects{namespace().Deleting(), group().Deleting(), fixture.Pod("p").Group("w", 1).Deleting()}, running},
		{"a prebuilt one's pod runs", objects{namespace().Deleting(), prebuilt, fixture.Pod("p").Label(kueue.PrebuiltKey, "w")}, running},
		{"it is not deleted yet", objects{namespace().Deleting(), group()}, nil},
		{"the namespace stays", objects{namespace(), group().Deleting()}, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, fake.New(tc.given...).Settle(t, subject))
		})
	}
}

func TestWhatCannotBeReadIsNotGone(t *testing.T) {
	for _, cause := range []fault.Cause{fault.Forbidden, fault.ServerError, fault.NotServed, fault.NotSaved} {
		for _, refuse := range []func(fake.Request) error{fake.Refuse(fake.Get, "Job", cause), fake.Refuse(fake.List, "Pod", cause)} {
			cluster := fake.New(workload())
			cluster.Before = refuse
			assert.Equal(t, []string{"unknown job-w: " + string(cause)}, cluster.Settle(t, subject))
		}
	}
}

// listedEarlier is a cluster that lists pods as they were before the owners went, until an owner has been read.
type listedEarlier struct {
	*fake.Cluster
	earlier *fake.Cluster
}

func (l listedEarlier) List(ctx context.Context, options object.ListOptions) (object.Page, error) {
	if options.Kind == object.PodKind && len(l.Requests(fake.Get)) == 0 {
		return l.earlier.List(ctx, options)
	}
	return l.Cluster.List(ctx, options)
}

func TestAListingFromBeforeTheOwnerWentProvesNothing(t *testing.T) {
	member := func(name string) *fixture.PodBuilder { return fixture.Pod(name).Group("g", 1) }
	for _, tc := range []struct {
		name         string
		workload     fixture.Builder
		earlier, now objects
		changes      bool
	}{
		{name: "the job started a pod and went", workload: workload(), now: objects{itsPod()}},
		{name: "the same, under a deleted Workload", workload: workload().Deleting(), now: objects{itsPod()}},
		{name: "the same, with a selector of its own", workload: workload(), now: objects{fixture.PlainPod("p").ControlledBy(job())}},
		{name: "the job started none", workload: workload(), changes: true},
		{name: "a group's last owner was replaced and went", workload: fixture.GroupWorkload("g", 1).OwnedBy(member("a")),
			earlier: objects{member("a").Failed()}, now: objects{member("b").Gated()}},
		{name: "an owner of another kind started a pod and went", workload: fixture.Workload("w").For(fixture.Other("jobset.x-k8s.io/v1alpha2", "JobSet", "set")),
			now: objects{fixture.PlainPod("p").Annotate(kueue.WorkloadAnnotation, "w")}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New(append(tc.now, tc.workload)...)
			config, _ := cluster.Config(true, subject)
			config.Source = listedEarlier{cluster, fake.New(tc.earlier...)}

			require.False(t, engine.New(config).Sweep(t.Context()).Failed)
			assert.Equal(t, tc.changes, len(cluster.Requests(fake.Patch)) > 0)
		})
	}
}

func TestTheQuotaIsCountedOnce(t *testing.T) {
	findings, _ := fake.New(workload().PodSet(fixture.Role, 4).Reserved(), fixture.Workload("deleted").For(job()).Reserved().Deleting()).Sweep(t.Context(), true, subject)
	var total handler.Quotas
	for _, f := range findings.All() {
		total.Add(f.Quota)
	}
	require.Len(t, total, 1)
	assert.Equal(t, "cq 5 cpu", fmt.Sprint(total[0].ClusterQueue, " ", total[0]))
}

func TestRunningJobsCostNoReadEach(t *testing.T) {
	cluster := fake.New(job(), workload())
	cluster.Sweep(t.Context(), true, subject)
	assert.Empty(t, cluster.Requests(fake.Get))

	_, relevant := subject.Filter(handler.Updated, fixture.Object(workload()))
	assert.False(t, relevant)
}
