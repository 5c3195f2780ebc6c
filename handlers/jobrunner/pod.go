package jobrunner

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// Gate keeps a pod from running until its Job has admitted it.
const Gate = batch.RunnerGate

// Annotations on pods.
const (
	ticketAnnotation     = batch.TicketAnnotation
	generationAnnotation = batch.GenerationAnnotation
	nodeAnnotation       = batch.NodeAnnotation
	failuresAnnotation   = batch.FailuresAnnotation
	ignoredAnnotation    = batch.IgnoredAnnotation
	// stoppedAnnotation marks a pod whose outcome no longer counts.
	stoppedAnnotation = "epilog.dev/stopped"
	// countedAnnotation marks a pod whose outcome its Job has recorded. It has the pod's UID, so that a copy proves nothing.
	countedAnnotation = "epilog.dev/counted"
)

const noIndex = -1

func held(pod *object.Pod) bool    { return pod.Holds(batch.RunnerFinalizer) }
func stopped(pod *object.Pod) bool { return pod.Annotations[stoppedAnnotation] != "" }
func markedCounted(pod *object.Pod) bool {
	return pod.Annotations[countedAnnotation] == string(pod.UID)
}
func active(pod *object.Pod) bool { return !pod.Terminal() && !pod.Deleting() }
func ready(pod *object.Pod) bool  { return pod.Status.Conditions.Is(string(corev1.PodReady)) }

func succeeded(pod *object.Pod) bool   { return pod.Status.Phase == corev1.PodSucceeded }
func terminating(pod *object.Pod) bool { return !pod.Terminal() && pod.Deleting() }

// gated reports whether the pod cannot have run yet.
func gated(pod *object.Pod) bool {
	return slices.Contains(pod.Spec.Gates, corev1.PodSchedulingGate{Name: Gate}) || pod.Annotations[nodeAnnotation] != "" && !pod.Bound()
}

func number(pod *object.Pod, annotation string, otherwise int) int {
	if n, err := strconv.Atoi(pod.Annotations[annotation]); err == nil && n >= 0 {
		return n
	}
	return otherwise
}

func containers(pod *object.Pod) []object.Container {
	return slices.Concat(pod.Status.Containers, pod.Status.InitContainers)
}

func restarts(pod *object.Pod) (sum int) {
	for _, c := range containers(pod) {
		sum += int(c.Restarts)
	}
	return sum
}

// finishedAt returns when the pod ended. It goes by the pod alone and never by the clock, so that all replicas agree.
func finishedAt(pod *object.Pod) time.Time {
	running := func(c object.Container) bool { return c.State.Exit == nil || c.State.Exit.At.IsZero() }
	if len(pod.Status.Containers) > 0 && !slices.ContainsFunc(pod.Status.Containers, running) {
		all := slices.DeleteFunc(containers(pod), running)
		return slices.MaxFunc(all, func(a, b object.Container) int { return a.State.Exit.At.Compare(b.State.Exit.At) }).State.Exit.At
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == string(corev1.PodReady) && c.Status == string(corev1.ConditionFalse) && !c.Since.IsZero() {
			return c.Since
		}
	}
	if pod.Deleting() {
		return pod.Deleted.Add(-time.Duration(pod.GraceSeconds) * time.Second)
	}
	return pod.Created
}

// marks are what admission must leave on a pod, or its Job could neither hold it back nor follow it.
var marks = handler.Marks{
	Labels: []string{TrackedLabel}, Annotations: batch.RunnerAnnotations,
	Finalizer: batch.RunnerFinalizer, Gate: Gate, Scheduler: batch.RunnerScheduler,
}

// start takes the node from the template, since anyone who may edit the pod can write its annotations.
func (s *pass) start(pod *object.Pod) handler.Change {
	var op handler.Op = handler.Patch{RemoveGate: Gate, Keep: marks}
	if node := s.job.Spec.Template.Spec.NodeName; node != "" {
		op = handler.Bind{Node: node}
	}
	return handler.Change{Action: ActionStart, Target: pod, Ops: []handler.Op{op}, Why: handler.Because("Admitted", "its Job has a place for it")}
}

// release is for a pod whose outcome is recorded. One that is still terminating keeps its label, because it may still take up a place.
func release(pod *object.Pod, why handler.Why) handler.Change {
	patch := handler.Patch{RemoveFinalizer: batch.RunnerFinalizer}
	if pod.Terminal() {
		patch.Labels, patch.Annotations = map[string]*string{TrackedLabel: nil}, map[string]*string{countedAnnotation: new(string(pod.UID))}
	}
	return handler.Change{Action: handler.ActionRelease, Target: pod, Why: why, Ops: []handler.Op{patch}}
}

// untrack releases the pod and takes it out of its Job's listing.
func untrack(pod *object.Pod, why handler.Why) handler.Change {
	patch := handler.Patch{RemoveFinalizer: batch.RunnerFinalizer, Labels: map[string]*string{TrackedLabel: nil}}
	return handler.Change{Action: handler.ActionRelease, Target: pod, Why: why, Ops: []handler.Op{patch}}
}

// stop marks and releases the pod in one write, and then deletes it. Any replica that finds the mark deletes it too.
// A pod that is already released needs no mark, so a webhook that drops the mark cannot keep it running.
func stop(pod *object.Pod, why handler.Why) handler.Change {
	change := handler.Change{Action: ActionStop, Target: pod, Why: why}
	if held(pod) {
		mark := map[string]*string{stoppedAnnotation: new("true")}
		change.Ops = append(change.Ops, handler.Patch{RemoveFinalizer: batch.RunnerFinalizer, Annotations: mark})
	}
	if !pod.Deleting() {
		change.Ops = append(change.Ops, handler.Delete{})
	}
	return change
}
