package simulation

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/object"
)

var kubernetesActs = []act{
	{"a pod starts", 10, func(w *world) {
		change(w, func(pod *object.Pod) bool { return mayRun(pod) && !pod.Bound() && len(pod.Spec.Gates) == 0 }, func(pod *object.Pod) {
			pod.Spec.NodeName, pod.Status.Phase = "node", corev1.PodRunning
		})
	}},
	{"a pod succeeds", 3, func(w *world) {
		change(w, running, func(pod *object.Pod) { pod.Status.Phase = corev1.PodSucceeded })
	}},
	{"a pod fails", 5, func(w *world) { change(w, running, w.fail) }},
	{"a deleted pod stops", 5, func(w *world) {
		change(w, func(pod *object.Pod) bool { return pod.Deleting() && !pod.Terminal() }, w.fail)
	}},

	{"a Job creates a pod", 6, func(w *world) { pick(w, w.state().mayStartPod, w.startPod) }},
	{"a Job counts a pod", 3, countJobPod},
	{"a Job releases a pod", 1, releaseJobPod},
	{"a Job ends", 1, func(w *world) {
		change(w, func(job *object.Job) bool { return !job.Ended() && w.oneIn(w.upheavalOneIn) }, func(job *object.Job) {
			setCondition(&job.Status.Conditions, oneOf(w, "Complete", "Failed"), metav1.ConditionTrue, "")
		})
	}},

	{"the garbage collector deletes a dependent", 3, func(w *world) { collect(w, false) }},
	{"the garbage collector deletes a group's Workload", 3, func(w *world) { collect(w, true) }},
	{"the garbage collector drops a reference", 4, dropReferences},
	{"the garbage collector lets an owner go", 4, func(w *world) {
		pick(w, func(job object.Object) bool {
			return isOwner(job) && job.Header().Deleting() && !some(w.state(), func(obj object.Object) bool { return owns(job, obj) })
		}, func(job object.Object) {
			w.release(job, metav1.FinalizerDeleteDependents)
			w.release(job, metav1.FinalizerOrphanDependents)
		})
	}},
}

func running(pod *object.Pod) bool { return pod.Status.Phase == corev1.PodRunning }

// fail leaves some pods without a time of failure, as the loss of a node does.
func (w *world) fail(pod *object.Pod) {
	if pod.Status.Phase = corev1.PodFailed; pod.Bound() && !w.oneIn(3) {
		setCondition(&pod.Status.Conditions, "ContainersReady", metav1.ConditionFalse, "PodFailed")
	}
}

func working(job *object.Job) bool { return !job.Ended() && !job.Deleting() }

func counted(job *object.Job, pod *object.Pod) bool {
	return slices.Contains(job.Status.Uncounted.Failed, pod.UID) || slices.Contains(job.Status.Uncounted.Succeeded, pod.UID)
}

// jobOf returns nil if the pod has no Job, or has it no longer.
func (st state) jobOf(pod *object.Pod) *object.Job {
	if pod.Controller() == nil {
		return nil
	}
	job, _ := st.withUID(pod.Controller().UID).(*object.Job)
	return job
}

func (st state) mayStartPod(job *object.Job) bool {
	return working(job) && (rootOf(job) != "" || some(st.workloadsOf(job), admitted))
}

func (w *world) startPod(job *object.Job) {
	pod := w.appOf(job).newPod(fmt.Sprint(job.Name, "-", w.random.IntN(3)), batch.TrackingFinalizer)
	pod.Owners, pod.Labels[batch.JobUIDLabel] = []metav1.OwnerReference{reference(job, true)}, string(job.UID)
	if rootOf(job) != "" {
		pod.Labels[jobSetLabel], pod.Annotations[rootKey] = job.Labels[jobSetLabel], rootOf(job)
	}
	w.create(pod)
}

func countJobPod(w *world) {
	pick(w, func(pod *object.Pod) bool {
		job := w.state().jobOf(pod)
		return pod.Terminal() && pod.Holds(batch.TrackingFinalizer) && job != nil && working(job) && !counted(job, pod)
	}, func(pod *object.Pod) {
		edit(w.cluster, w.state().jobOf(pod), func(job *object.Job) {
			list := &job.Status.Uncounted.Succeeded
			if pod.Failed() {
				list = &job.Status.Uncounted.Failed
			}
			*list = append(slices.Clone(*list), pod.UID)
		})
	})
}

func releaseJobPod(w *world) {
	pick(w, func(pod *object.Pod) bool {
		job := w.state().jobOf(pod)
		return pod.Holds(batch.TrackingFinalizer) && (job == nil || !working(job) || counted(job, pod))
	}, func(pod *object.Pod) { w.release(pod, batch.TrackingFinalizer) })
}

// collect deletes an object whose owners are all gone, or wait for it to go.
func collect(w *world, groups bool) {
	pick(w, func(obj object.Object) bool {
		workload, isWorkload := obj.(*object.Workload)
		head := obj.Header()
		return (isWorkload && ofGroup(workload)) == groups && len(head.Owners) > 0 && !head.Deleting() &&
			every(head.Owners, func(ref metav1.OwnerReference) bool {
				owner := w.state().withUID(ref.UID)
				return owner == nil || owner.Header().Holds(metav1.FinalizerDeleteDependents)
			})
	}, w.delete)
}

// dropReferences removes those to owners that orphan the object, and to gone ones while another remains.
func dropReferences(w *world) {
	st := w.state()
	stale := func(ref metav1.OwnerReference) bool {
		owner := st.withUID(ref.UID)
		return owner == nil || owner.Header().Holds(metav1.FinalizerOrphanDependents)
	}
	change(w, func(obj object.Object) bool {
		return some(obj.Header().Owners, stale) && some(obj.Header().Owners, st.exists)
	}, func(obj object.Object) {
		obj.Header().Owners = slices.DeleteFunc(slices.Clone(obj.Header().Owners), stale)
	})
}
