package cluster

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// overridden reports that the API server accepted a write, but that its answer does not show a part of it.
func overridden(part string) error {
	return fault.New(fault.Denied, "a mutating webhook or admission policy overrides %s; make it leave that as epilog sets it", part)
}

// checkPatched fails unless the answer shows the patch.
func checkPatched(before *object.Head, answer *object.Pod, op handler.Patch) error {
	its := "the " + strings.ToLower(before.Kind) + "'s "
	if answer.Holds(op.RemoveFinalizer) {
		return overridden("the removal of " + its + "finalizer " + op.RemoveFinalizer)
	}
	if key := firstUnmet(op.Labels, answer.Labels); key != "" {
		return overridden(its + "label " + key)
	}
	if key := firstUnmet(op.Annotations, answer.Annotations); key != "" {
		return overridden(its + "annotation " + key)
	}
	if slices.Contains(answer.Spec.Gates, corev1.PodSchedulingGate{Name: op.RemoveGate}) {
		return overridden("the removal of " + its + "scheduling gate " + op.RemoveGate)
	}
	return checkKept(op.Keep, before, &answer.Head)
}

// checkCreated fails unless the answer is on the node that was asked for, and has the marks that were sent.
func checkCreated(keep handler.Marks, sent, answer *corev1.Pod) error {
	// FromPod prunes the annotations of the pod that it is given.
	before := object.FromPod(&corev1.Pod{ObjectMeta: *sent.ObjectMeta.DeepCopy()})
	if err := checkKept(keep, &before.Head, &object.FromPod(answer).Head); err != nil {
		return err
	}
	gate := corev1.PodSchedulingGate{Name: keep.Gate}
	switch {
	case slices.Contains(sent.Spec.SchedulingGates, gate) && !slices.Contains(answer.Spec.SchedulingGates, gate):
		return overridden("the pod's scheduling gate " + keep.Gate)
	case keep.Scheduler != "" && sent.Spec.SchedulerName == keep.Scheduler && answer.Spec.SchedulerName != keep.Scheduler:
		return overridden("the pod's spec.schedulerName")
	case sent.Spec.NodeName != answer.Spec.NodeName:
		return overridden("the pod's spec.nodeName")
	default:
		return nil
	}
}

// checkKept fails if the answer has lost one of the marks in the pod's metadata.
func checkKept(keep handler.Marks, before, answer *object.Head) error {
	if reflect.ValueOf(keep).IsZero() {
		return nil
	}
	for _, key := range keep.Labels {
		if before.Labels[key] != answer.Labels[key] {
			return overridden("the pod's label " + key)
		}
	}
	for _, key := range keep.Annotations {
		if before.Annotations[key] != answer.Annotations[key] {
			return overridden("the pod's annotation " + key)
		}
	}
	if before.Holds(keep.Finalizer) && !answer.Holds(keep.Finalizer) {
		return overridden("the pod's finalizer " + keep.Finalizer)
	}
	if owner := before.Controller(); owner != nil && (answer.Controller() == nil || answer.Controller().UID != owner.UID) {
		return overridden("the pod's owner")
	}
	return nil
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
