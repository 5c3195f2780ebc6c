package jobs

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/epilog-k8s/epilog/handlers/jobrunner"
	"github.com/epilog-k8s/epilog/shared/batch"
)

// outcome is what must be the same under both controllers.
type outcome struct {
	Status, Messages []string
	// Pods counts the pods that were let run, by their manifests. Those of an Indexed Job include the index.
	Pods               map[string]int
	PeakRunnable       int
	Finalizers, Events []string
}

// incidental matches what differs between any two runs: a pod's name, a namespace, a UID and a Workload's name.
var incidental = regexp.MustCompile(`side-\d+(/\S+)?|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|workload: \S+`)

func (s *side) outcome() outcome {
	o := outcome{Status: summary(s.job()), Finalizers: s.finalizers(), Pods: map[string]int{}}
	for _, c := range s.job().Status.Conditions {
		o.Messages = append(o.Messages, incidental.ReplaceAllString(c.Message, "*"))
	}
	events := sets.New[string]()
	for _, e := range stored[*corev1.Event](s.eventStore) {
		if e.InvolvedObject.Kind == "Job" && !strings.Contains(e.Source.Component+e.ReportingController, "kueue") {
			events.Insert(e.Type + " " + e.Reason)
		}
	}
	o.Events = sets.List(events)

	s.history.mu.Lock()
	defer s.history.mu.Unlock()
	for _, manifest := range s.history.manifests {
		o.Pods[manifest]++
	}
	o.PeakRunnable = s.history.peak
	return o
}

// summary gives a Job's status as words, with the conditions in their order.
func summary(job *batchv1.Job) []string {
	status := job.Status
	uncounted := ptr.Deref(status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	words := strings.Fields(fmt.Sprintf("exists=%t started=%t completed=%t active=%d ready=%d terminating=%d succeeded=%d failed=%d uncounted=%d completedIndexes=%s failedIndexes=%s",
		job.UID != "", status.StartTime != nil, status.CompletionTime != nil, status.Active, ptr.Deref(status.Ready, -1), ptr.Deref(status.Terminating, -1),
		status.Succeeded, status.Failed, len(uncounted.Succeeded)+len(uncounted.Failed), status.CompletedIndexes, ptr.Deref(status.FailedIndexes, "unset")))
	for _, c := range status.Conditions {
		words = append(words, fmt.Sprintf("%s=%s", c.Type, c.Status), c.Reason)
	}
	return words
}

func (s *side) finalizers() (all []string) {
	for _, pod := range stored[*corev1.Pod](s.podStore) {
		all = append(all, untracked(pod).Finalizers...)
		if len(pod.Finalizers) > len(untracked(pod).Finalizers) {
			all = append(all, "tracking")
		}
	}
	slices.Sort(all)
	return all
}

// untracked returns a pod's metadata without what either controller keeps there for itself.
func untracked(pod *corev1.Pod) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		GenerateName: pod.GenerateName, OwnerReferences: pod.OwnerReferences, Labels: maps.Clone(pod.Labels), Annotations: maps.Clone(pod.Annotations),
		Finalizers: slices.DeleteFunc(slices.Clone(pod.Finalizers), func(f string) bool { return f == batch.RunnerFinalizer || f == batchv1.JobTrackingFinalizer }),
	}
	delete(meta.Labels, jobrunner.TrackedLabel)
	maps.DeleteFunc(meta.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "epilog.dev/") })
	return meta
}

// admitted is false for a pod that jobrunner still holds back, by its gate or by withholding its node.
func admitted(pod *corev1.Pod) bool {
	return !slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: jobrunner.Gate}) &&
		(pod.Spec.SchedulerName == corev1.DefaultSchedulerName || pod.Spec.NodeName != "")
}

func runnable(pod *corev1.Pod) bool {
	return admitted(pod) && len(pod.Spec.SchedulingGates) == 0 && pod.DeletionTimestamp == nil &&
		pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// history follows every change to a namespace's pods.
type history struct {
	mu        sync.Mutex
	manifests map[types.UID]string
	runnable  sets.Set[types.UID]
	peak      int
}

func (h *history) OnAdd(obj any, _ bool) { h.see(obj.(*corev1.Pod)) }
func (h *history) OnUpdate(_, obj any)   { h.see(obj.(*corev1.Pod)) }

func (h *history) OnDelete(obj any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if pod, ok := obj.(*corev1.Pod); ok {
		h.runnable.Delete(pod.UID)
	}
}

func (h *history) see(pod *corev1.Pod) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.manifests == nil {
		h.manifests, h.runnable = map[types.UID]string{}, sets.New[types.UID]()
	}
	if admitted(pod) && h.manifests[pod.UID] == "" {
		text, _ := yaml.Marshal(corev1.Pod{ObjectMeta: untracked(pod), Spec: pod.Spec}) // API types always encode
		h.manifests[pod.UID] = incidental.ReplaceAllString(string(text), "*")
	}
	if h.runnable.Delete(pod.UID); runnable(pod) {
		h.runnable.Insert(pod.UID)
	}
	h.peak = max(h.peak, h.runnable.Len())
}
