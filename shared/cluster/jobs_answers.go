package cluster

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
)

// altered reports that the API server accepted a write, but that its answer does not show a part of it.
func altered(part string) error {
	return fault.New(fault.Denied, "a mutating webhook or admission policy overrides %s; make it leave that as jobrunner sets it", part)
}

// checkCreated fails unless the answer has all that jobrunner needs to hold a pod back and to follow it.
func checkCreated(sent, answer *corev1.Pod) error {
	// FromPod prunes the annotations of the pod that it is given.
	before := object.FromPod(&corev1.Pod{ObjectMeta: *sent.ObjectMeta.DeepCopy()})
	if err := checkTracked(&before.Head, &object.FromPod(answer).Head); err != nil {
		return err
	}
	gate := corev1.PodSchedulingGate{Name: batch.RunnerGate}
	switch {
	case slices.Contains(sent.Spec.SchedulingGates, gate) && !slices.Contains(answer.Spec.SchedulingGates, gate):
		return altered("the pod's scheduling gate " + batch.RunnerGate)
	case sent.Spec.SchedulerName == batch.RunnerScheduler && answer.Spec.SchedulerName != batch.RunnerScheduler:
		return altered("the pod's spec.schedulerName")
	case sent.Spec.NodeName != answer.Spec.NodeName:
		return altered("the pod's spec.nodeName")
	default:
		return nil
	}
}

// checkTracked fails if the answer has lost something by which a Job knows its pod.
func checkTracked(before, answer *object.Head) error {
	if before.Labels[batch.RunnerLabel] != answer.Labels[batch.RunnerLabel] {
		return altered("the pod's label " + batch.RunnerLabel)
	}
	for _, key := range batch.RunnerAnnotations {
		if before.Annotations[key] != answer.Annotations[key] {
			return altered("the pod's annotation " + key)
		}
	}
	if before.Holds(batch.RunnerFinalizer) && !answer.Holds(batch.RunnerFinalizer) {
		return altered("the pod's finalizer " + batch.RunnerFinalizer)
	}
	if owner := before.Controller(); owner != nil && (answer.Controller() == nil || answer.Controller().UID != owner.UID) {
		return altered("the pod's owner")
	}
	return nil
}

// checkEdited fails unless the answer shows the edit. A pod that is let run must also still be tracked.
func checkEdited(before, answer *object.Pod, edit plan.PodEdit, finalizer string) error {
	if answer.Holds(finalizer) {
		return altered("the removal of the pod's finalizer " + finalizer)
	}
	if key := firstUnmet(edit.Labels, answer.Labels); key != "" {
		return altered("the pod's label " + key)
	}
	if key := firstUnmet(edit.Annotations, answer.Annotations); key != "" {
		return altered("the pod's annotation " + key)
	}
	if edit.Ungate == "" {
		return nil
	}
	if slices.Contains(answer.Spec.Gates, corev1.PodSchedulingGate{Name: edit.Ungate}) {
		return altered("the removal of the pod's scheduling gate " + edit.Ungate)
	}
	return checkTracked(&before.Head, &answer.Head)
}

// firstUnmet returns a key that does not have the wanted value, or "". A nil value wants the key absent.
func firstUnmet(wanted map[string]*string, actual map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		value, present := actual[key]
		if want := wanted[key]; present != (want != nil) || present && value != *want {
			return key
		}
	}
	return ""
}
