package kueue

import (
	"strconv"
	"time"

	"github.com/epilog-k8s/epilog/shared/object"
)

// Group returns the name of the pod's group, which is also that of the group's
// Workload, or "" for a single pod.
func Group(pod *object.Pod) string { return pod.AnnotationOrLabel(GroupNameKey) }

// GroupSize returns how many pods the pod's group needs, if the pod says.
func GroupSize(pod *object.Pod) (int, bool) {
	size, err := strconv.Atoi(pod.Annotations[GroupSizeAnnotation])
	return size, err == nil && size > 0
}

// Role returns the pod set that the pod fills. The hash has changed between
// releases, so a missing one cannot be computed.
func Role(pod *object.Pod) string { return pod.Annotations[RoleAnnotation] }

// Held reports whether Kueue's finalizer is on the pod.
func Held(pod *object.Pod) bool { return pod.Holds(PodFinalizer) }

// Serving reports whether the pod's group never finishes.
func Serving(pod *object.Pod) bool { return pod.Annotations[ServingAnnotation] == "true" }

// Unretriable reports whether the pod allows its group to end without success.
func Unretriable(pod *object.Pod) bool { return pod.Annotations[RetriableAnnotation] == "false" }

// Active reports whether the pod fills a place in its group. Succeeded pods do,
// and so do pods that are being deleted from a node.
func Active(pod *object.Pod) bool {
	return !pod.Failed() && (pod.Bound() || !pod.Deleting())
}

// LastActive returns when the pod failed or was deleted, and now if it does not say.
func LastActive(pod *object.Pod, now time.Time) time.Time {
	failed, deleted := now, now
	for _, c := range pod.Status.Conditions {
		if c.Type == "ContainersReady" && c.Status == "False" && c.Reason == "PodFailed" && !c.Since.IsZero() {
			failed = c.Since
		}
	}
	if pod.Deleting() {
		deleted = pod.Deleted
	}
	if failed.Before(deleted) {
		return failed
	}
	return deleted
}
