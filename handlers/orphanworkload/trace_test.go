package orphanworkload_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/memory"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

const jobSetLabel = "jobset.sigs.k8s.io/jobset-name"

func jobSet(name string) *fixture.OtherBuilder {
	return fixture.Other("jobset.x-k8s.io/v1alpha2", "JobSet", name)
}

// orphaned is what --cascade=orphan leaves of the Workload that Kueue made for a job.
func orphaned(kind, name string) *fixture.WorkloadBuilder {
	return fixture.Workload(strings.ToLower(kind)+"-"+name+"-1a2b3").Label(kueue.JobUIDLabel, "uid-"+name).Reserved()
}

// verdict returns "returned", or the state and reason for which the one Workload is left alone.
func verdict(t *testing.T, cluster *fake.Cluster) string {
	t.Helper()
	name := cluster.All(object.WorkloadKind)[0].Header().Name
	lines := cluster.Settle(t, subject)
	if slices.Equal(lines, returned(name)) {
		return "returned"
	}
	return strings.ReplaceAll(strings.Join(lines, ", "), " "+name+":", "")
}

func TestPodsAreFoundByTheirFrameworksLabel(t *testing.T) {
	const kubeflow = "training.kubeflow.org/job-name"
	for _, tc := range []struct{ apiVersion, kind, label string }{
		{"jobset.x-k8s.io/v1alpha2", "JobSet", jobSetLabel},
		{"trainer.kubeflow.org/v1alpha1", "TrainJob", jobSetLabel},
		{"kubeflow.org/v1", "JAXJob", kubeflow},
		{"kubeflow.org/v2beta1", "MPIJob", kubeflow},
		{"kubeflow.org/v1", "MXJob", kubeflow},
		{"kubeflow.org/v1", "PaddleJob", kubeflow},
		{"kubeflow.org/v1", "PyTorchJob", kubeflow},
		{"kubeflow.org/v1", "TFJob", kubeflow},
		{"kubeflow.org/v1", "XGBoostJob", kubeflow},
		{"leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkerset.sigs.k8s.io/name"},
		{"ray.io/v1", "RayCluster", "ray.io/cluster"},
		{"sparkoperator.k8s.io/v1beta2", "SparkApplication", "sparkoperator.k8s.io/app-name"},
		{"workload.codeflare.dev/v1beta2", "AppWrapper", "workload.codeflare.dev/appwrapper"},
	} {
		t.Run(tc.kind, func(t *testing.T) {
			pod := func(job string) *fixture.PodBuilder { return fixture.PlainPod("p").Label(tc.label, job) }
			for _, w := range []fixture.Builder{fixture.Workload("w").For(fixture.Other(tc.apiVersion, tc.kind, "train")), orphaned(tc.kind, "train")} {
				assert.Equal(t, "waiting PodsRunning", verdict(t, fake.New(w, pod("train"))))
				assert.Equal(t, "returned", verdict(t, fake.New(w, pod("train").Succeeded())))
				assert.Equal(t, "returned", verdict(t, fake.New(w, pod("another"))))
			}
		})
	}
}

func TestPodsAreTracedThroughTheirControllers(t *testing.T) {
	const running, starting, unknown = "waiting PodsRunning", "waiting ControllerActive", "unknown PodsUntraceable"
	of := func(owner fixture.Builder) fixture.Builder { return fixture.Workload("w").For(owner).Reserved() }
	podOf := func(controller fixture.Builder) *fixture.PodBuilder {
		return fixture.PlainPod("p").ControlledBy(controller)
	}
	set, later := jobSet("train"), jobSet("train").WithUID("later").CreatedAt(fixture.Ago(time.Hour))
	child := func() *fixture.JobBuilder { return fixture.Job("train-workers-0") }
	suspended := child().ControlledBy(set)
	suspended.Job.Spec.Suspend = new(true)
	trainJob := fixture.Other("trainer.kubeflow.org/v1alpha1", "TrainJob", "train").WithUID("trainjob")
	rayJob, rayService := fixture.Other("ray.io/v1", "RayJob", "tune"), fixture.Other("ray.io/v1", "RayService", "tune")
	rayCluster := func() *fixture.OtherBuilder { return fixture.Other("ray.io/v1", "RayCluster", "tune-x7k2p") }
	deployment, replicaSet := fixture.Other("apps/v1", "Deployment", "d"), fixture.Other("apps/v1", "ReplicaSet", "d-5c9f")
	statefulSet, wrapper := fixture.Other("apps/v1", "StatefulSet", "s"), fixture.Other("workload.codeflare.dev/v1beta2", "AppWrapper", "a")
	custom := fixture.Other("example.com/v1", "Trainer", "t")
	stage := func() *fixture.OtherBuilder { return fixture.Other("example.com/v1", "Stage", "stage") }

	for _, tc := range []struct {
		name  string
		given objects
		want  string
	}{
		{"a JobSet's Job has a running pod", objects{of(set), child().ControlledBy(set), podOf(child())}, running},
		{"the Job has any name", objects{of(set), job().ControlledBy(set).Deleting(), podOf(job())}, running},
		{"the Job may yet start a pod", objects{of(set), child().ControlledBy(set), podOf(child()).Failed()}, starting},
		{"the Job is suspended", objects{of(set), suspended}, "returned"},
		{"the Job and its pod have ended", objects{of(set), child().ControlledBy(set).Complete(), podOf(child()).Succeeded()}, "returned"},
		{"the Job is gone, and the pod has the label", objects{of(set), podOf(child()).Label(jobSetLabel, "train").Deleting()}, running},
		{"the Job is gone, and only its name is left", objects{of(set), podOf(child())}, unknown},
		{"the Job has let go of its pod", objects{of(set), fixture.PlainPod("train-workers-0-x").Label(batch.JobUIDLabel, "gone")}, unknown},
		{"a Job of a similar name stands alone", objects{of(set), child(), podOf(child())}, "returned"},
		{"or is another JobSet's", objects{of(set), child().ControlledBy(jobSet("train-workers")), podOf(child())}, "returned"},
		{"a namesake's pods have the same label", objects{of(set), later,
			child().ControlledBy(later).Label(jobSetLabel, "train").CreatedAt(fixture.Now),
			podOf(child()).Label(jobSetLabel, "train").CreatedAt(fixture.Now)}, "returned"},
		{"a namesake has adopted an older pod", objects{of(set), later, podOf(later).Label(jobSetLabel, "train")}, running},

		{"a TrainJob is three steps from its pods", objects{of(trainJob), jobSet("x").ControlledBy(trainJob), job().ControlledBy(jobSet("x")), podOf(job())}, running},
		{"a RayJob's cluster runs", objects{of(rayJob), rayCluster().ControlledBy(rayJob), podOf(rayCluster())}, running},
		{"a RayJob's submitter runs", objects{of(rayJob), job().ControlledBy(rayJob), podOf(job())}, running},
		{"a RayService's cluster is gone before its pod", objects{of(rayService), podOf(rayCluster()).Deleting()}, unknown},
		{"a Deployment's ReplicaSet", objects{of(deployment), replicaSet.ControlledBy(deployment), podOf(replicaSet)}, running},
		{"an AppWrapper's StatefulSet", objects{of(wrapper), fixture.Other("apps/v1", "StatefulSet", "x").ControlledBy(wrapper)}, starting},
		{"a StatefulSet's pod is not yet an owner", objects{fixture.GroupWorkload("g", 1).OwnedBy(statefulSet), podOf(statefulSet)}, running},

		{"orphaned, and the JobSet is still there", objects{orphaned("JobSet", "train"), set}, ""},
		{"orphaned, and its Job goes on", objects{orphaned("JobSet", "train"), child().Label(jobSetLabel, "train")}, starting},
		{"orphaned, and its RayCluster goes on", objects{orphaned("RayJob", "tune"), rayCluster().Label("ray.io/originated-from-cr-name", "tune"), podOf(rayCluster())}, running},
		{"orphaned, and its RayCluster is being deleted", objects{orphaned("RayJob", "tune"), rayCluster().Label("ray.io/originated-from-cr-name", "tune").Deleting(), podOf(rayCluster())}, running},
		{"orphaned, and so was its RayCluster", objects{orphaned("RayJob", "tune"), fixture.PlainPod("tune-x7k2p-head")}, unknown},
		{"orphaned from a Job with a selector of its own", objects{orphaned("Job", "j"), fixture.PlainPod("j-x7k2p")}, unknown},
		{"orphaned, beside another Job's orphaned pod", objects{orphaned("Job", "j"), fixture.PlainPod("j-x7k2p").Label(batch.JobUIDLabel, "other")}, "returned"},
		{"orphaned, with a name that may have been cut", objects{orphaned("JobSet", strings.Repeat("n", 50))}, unknown},

		{"an unknown kind's Job runs", objects{of(custom), job().ControlledBy(custom), podOf(job())}, running},
		{"an unknown kind's Job may yet start a pod", objects{of(custom), job().ControlledBy(custom)}, starting},
		{"an unknown kind's controller is unknown too", objects{of(custom), stage().ControlledBy(custom), podOf(stage())}, running},
		{"the link in the middle is no controller reference", objects{of(custom), stage().OwnedBy(custom), podOf(stage())}, running},
		{"the pod's link is none", objects{of(custom), stage().ControlledBy(custom), fixture.PlainPod("p").OwnedBy(stage())}, running},
		{"the pod's controller is another's", objects{of(custom), job(), fixture.PlainPod("a").ControlledBy(job()), stage().OwnedBy(custom), podOf(job()).OwnedBy(stage())}, running},
		{"a JobSet's Job is gone, and was a plain owner", objects{of(set), fixture.PlainPod("p").OwnedBy(child())}, unknown},
		{"an unknown kind, beside a pod whose plain owner is another's", objects{of(custom), stage(), fixture.PlainPod("p").OwnedBy(stage())}, "returned"},
		{"an unknown kind, beside a pod whose controller is gone", objects{of(custom), podOf(job())}, unknown},
		{"an unknown kind, beside another's pod", objects{of(custom), job(), podOf(job())}, "returned"},
		{"an unknown kind, beside owners that form a cycle", objects{of(custom), stage().ControlledBy(stage()), podOf(stage())}, unknown},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, verdict(t, fake.New(tc.given...)))
		})
	}
}

func TestAnUnreadControllerMayHavePods(t *testing.T) {
	for _, tc := range []struct {
		cause fault.Cause
		pod   fixture.Builder
		want  string
	}{
		{fault.Forbidden, fixture.PlainPod("p"), "unknown Forbidden"},
		{fault.Forbidden, fixture.PlainPod("p").Label(jobSetLabel, "train").ControlledBy(job()), "waiting PodsRunning"},
		{fault.NotSaved, fixture.PlainPod("p"), "unknown NotInInput"},
		{fault.NotServed, fixture.PlainPod("p"), "returned"},
	} {
		cluster := fake.New(fixture.Workload("w").For(jobSet("train")), tc.pod)
		cluster.Before = fake.Refuse(fake.List, "Job", tc.cause)
		assert.Equal(t, tc.want, verdict(t, cluster), tc.cause)
	}
}

// bytesToDecide returns how much memory it takes to decide about n orphans beside n running Jobs with a pod each.
func bytesToDecide(t *testing.T, n int) uint64 {
	t.Helper()
	saved := memory.New(fixture.Object(jobSet("bystander")))
	var orphans []object.Ref
	for i := range n {
		w := fixture.Object(orphaned([]string{"Job", "JobSet"}[i%2], fmt.Sprint("lost-", i)))
		if i%4 == 0 { // many Jobs of one name, with which every running Job's name begins
			w = fixture.Object(fixture.Workload(fmt.Sprintf("job-live-%05x", i)).Label(kueue.JobUIDLabel, fmt.Sprint("lost-", i)))
		}
		job := fixture.Job(fmt.Sprint("live-", i))
		saved.Put(w)
		saved.Put(fixture.Object(job))
		saved.Put(fixture.Object(fixture.PlainPod(fmt.Sprint("live-", i, "-x")).ControlledBy(job)))
		orphans = append(orphans, w.Header().Ref())
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, ref := range orphans {
		decision, err := subject.Decide(t.Context(), saved, ref, fixture.Now)
		require.NoError(t, err)
		require.NotEmpty(t, decision.Stages)
	}
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestWorkGrowsLinearlyWithOrphansBesidePods(t *testing.T) {
	assert.Less(t, bytesToDecide(t, 1000), 15*bytesToDecide(t, 100))
}
