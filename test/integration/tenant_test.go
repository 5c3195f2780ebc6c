package integration

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
)

const (
	queueLabel = "kueue.x-k8s.io/queue-name"
	groupName  = "group"
	jobName    = "elastic"
	jobSize    = 3
)

// tenant plays a user of a real Kueue, and the kubelet.
type tenant struct {
	*scene
	// collected says that finished Workloads are deleted here.
	collected bool
}

func newTenant(t *testing.T, cluster *controlplane.Cluster) *tenant {
	t.Helper()
	s := sceneOn(t, cluster)
	require.NoError(t, cluster.CreateQueue(t.Context(), s.Namespace, corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10")}))
	return &tenant{scene: s}
}

// join adds pods to a group of two.
func (n *tenant) join(names ...string) {
	n.t.Helper()
	for _, name := range names {
		pod := fixture.PlainPod(name).Group(groupName, 2).Without(kueue.RoleAnnotation).Label(queueLabel, "lq")
		pod.Pod.Spec.NodeName, pod.Pod.Status.Phase = "", corev1.PodPending
		n.create(pod)
	}
}

// begin runs pods as soon as Kueue lets them.
func (n *tenant) begin(names ...string) {
	n.t.Helper()
	for _, name := range names {
		n.await("pod "+name+" is ungated", func() bool {
			return slices.ContainsFunc(n.pods(), func(pod corev1.Pod) bool { return pod.Name == name && len(pod.Spec.SchedulingGates) == 0 })
		})
		require.NoError(n.t, n.cluster.Bind(n.t.Context(), n.Namespace, name))
		require.NoError(n.t, n.cluster.SetPhase(n.t.Context(), n.Namespace, name, corev1.PodRunning))
	}
}

func (n *tenant) end(phase corev1.PodPhase, names ...string) {
	n.t.Helper()
	for _, name := range names {
		require.NoError(n.t, n.cluster.SetPhase(n.t.Context(), n.Namespace, name, phase))
	}
}

func (n *tenant) delete(names ...string) {
	n.t.Helper()
	for _, name := range names {
		require.NoError(n.t, n.Client.Delete(n.t.Context(), n.get(fixture.Pod(name))))
	}
}

// submitElasticJob returns once the job runs on one pod.
func (n *tenant) submitElasticJob() {
	n.t.Helper()
	job := fixture.Job(jobName).Label(queueLabel, "lq").Annotate(kueue.ElasticAnnotation, "true")
	job.Job.Spec.Completions = new(int32(jobSize))
	n.create(job)
	n.scaleTo(1)
}

func (n *tenant) resize(size int) {
	n.t.Helper()
	// Kueue orders slices by the second of their creation. On a tie it may never ungate the new pod.
	n.await("every slice is a second old", func() bool {
		return !slices.ContainsFunc(n.workloads(), func(w kueueapi.Workload) bool { return time.Since(w.CreationTimestamp.Time) < time.Second })
	})
	require.NoError(n.t, n.patch(fixture.Job(jobName), fmt.Sprintf(`{"spec":{"parallelism":%d}}`, size)))
}

// scaleTo returns the job's pods once that many run.
func (n *tenant) scaleTo(size int) (pods []string) {
	n.t.Helper()
	n.resize(size)
	n.await(fmt.Sprintf("the job has %d pods", size), func() bool { return len(n.pods()) == size })
	for _, pod := range n.pods() {
		if pods = append(pods, pod.Name); pod.Spec.NodeName == "" {
			n.begin(pod.Name)
		}
	}
	return pods
}

// ending is how a story came out, without the names, times and UIDs that differ between two tellings.
type ending struct {
	Job             string
	Pods, Workloads []string
}

// ending waits until no quota is held, no pod is, and any Job has ended.
func (n *tenant) ending() ending {
	n.t.Helper()
	var e ending
	n.await("all has ended", func() bool {
		e = ending{}
		return n.jobEnded(&e) && n.podsEnded(&e) && n.workloadsEnded(&e)
	})
	slices.Sort(e.Pods)
	slices.Sort(e.Workloads)
	return e
}

func (n *tenant) jobEnded(e *ending) bool {
	var job batchv1.Job
	if err := n.Client.Get(n.t.Context(), client.ObjectKey{Namespace: n.Namespace, Name: jobName}, &job); err != nil {
		return client.IgnoreNotFound(err) == nil
	}
	for _, condition := range job.Status.Conditions {
		if condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed {
			e.Job = string(condition.Type)
		}
	}
	return e.Job != ""
}

func (n *tenant) podsEnded(e *ending) bool {
	for _, pod := range n.pods() {
		if len(pod.Finalizers) > 0 {
			return false
		}
		e.Pods = append(e.Pods, fmt.Sprint(cmp.Or(pod.GenerateName, pod.Name), " ", pod.Status.Phase))
	}
	return true
}

func (n *tenant) workloadsEnded(e *ending) bool {
	for _, w := range n.workloads() {
		reason := finishReason(&w)
		if reason == "" || n.collected {
			return false
		}
		// Kueue gives a replaced slice either reason, depending on which of its controllers is first.
		if reason == kueueapi.WorkloadFinishedReasonOutOfSync {
			reason = kueue.SliceReplaced
		}
		e.Workloads = append(e.Workloads, fmt.Sprint("size ", w.Spec.PodSets[0].Count, " ", reason))
	}
	var queue kueueapi.ClusterQueue
	require.NoError(n.t, n.Client.Get(n.t.Context(), client.ObjectKey{Name: n.Namespace}, &queue))
	return queue.Status.ReservingWorkloads == 0 && queue.Status.PendingWorkloads == 0
}

func (n *tenant) pods() []corev1.Pod {
	n.t.Helper()
	var list corev1.PodList
	require.NoError(n.t, n.Client.List(n.t.Context(), &list, client.InNamespace(n.Namespace)))
	return list.Items
}
