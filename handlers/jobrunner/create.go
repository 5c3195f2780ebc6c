package jobrunner

import (
	"maps"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/handler"
)

const (
	indexVariable = "JOB_COMPLETION_INDEX"

	// Names are as long as Kubernetes' generated ones, and use the same letters, which spell no words.
	maxPrefix    = 58
	suffixLength = 5
	alphabet     = "bcdfghjklmnpqrstvwxz2456789"

	// If the ledger has not changed for this long, the Job skips to other names, in case an unrelated pod has the next one.
	staleTickets = 30 * time.Second
)

func (s *pass) create(places []int) {
	if len(places) == 0 {
		return
	}
	if s.unknownField != "" {
		s.plan.Doubt(s.head, handler.Because("UnknownField", "this release of epilog does not know %s, so it creates no pod; upgrade epilog, or create the Job without spec.managedBy", s.unknownField))
		return
	}
	if s.now.Sub(s.ledger.Written) > staleTickets {
		s.ledger.NextTicket += maxPerPass
	}
	for i, index := range places {
		pod := s.newPod(index, s.ledger.NextTicket+uint64(i))
		var ops []handler.Op
		if i == 0 {
			for _, trial := range s.dryRunPods(pod) {
				ops = append(ops, handler.CreatePod{Pod: trial, DryRun: true, Keep: marks})
			}
		}
		s.creates = append(s.creates, handler.Change{
			Action: ActionCreate, Target: s.head, Why: handler.Because("PodNeeded", "pod %s", pod.Name),
			Ops:     append(ops, handler.CreatePod{Pod: pod, Keep: marks}),
			Done:    []handler.Announcement{s.announce(false, "SuccessfulCreate", "Created pod: %s", pod.Name)},
			Refused: new(s.announce(true, "FailedCreate", "")),
		})
	}
}

// dryRunPods returns the pods to create as a dry run before a pass creates any real one. That shows
// whether a webhook would remove the gate or finalizer, before a pod can run too early or go uncounted.
func (s *pass) dryRunPods(pod *corev1.Pod) []*corev1.Pod {
	template := s.job.Spec.Template.Spec
	if template.NodeName == "" {
		return []*corev1.Pod{pod}
	}
	// Admission must also judge the fields that the pod is created without.
	asWritten := pod.DeepCopy()
	asWritten.Spec.NodeName, asWritten.Spec.SchedulerName = template.NodeName, template.SchedulerName
	return []*corev1.Pod{asWritten, pod}
}

func (s *pass) newPod(index int, ticket uint64) *corev1.Pod {
	template := s.job.Spec.Template.DeepCopy()
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: s.job.Namespace, GenerateName: s.job.Name + "-",
		Labels:          map[string]string{},
		Annotations:     map[string]string{},
		Finalizers:      append(template.Finalizers, batch.RunnerFinalizer),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(s.job, batchv1.SchemeGroupVersion.WithKind("Job"))},
	}}
	maps.Copy(pod.Labels, template.Labels)
	maps.Copy(pod.Annotations, template.Annotations)
	pod.Labels[TrackedLabel] = labelFor(s.job.Name)
	pod.Annotations[ticketAnnotation] = strconv.FormatUint(ticket, 10)
	pod.Annotations[generationAnnotation] = strconv.FormatInt(s.job.Generation, 10)
	// A template that was copied from one of our pods must not pass on its state.
	for _, ours := range []string{nodeAnnotation, stoppedAnnotation, failuresAnnotation, ignoredAnnotation} {
		delete(pod.Annotations, ours)
	}

	if node := pod.Spec.NodeName; node != "" {
		pod.Annotations[nodeAnnotation], pod.Spec.NodeName, pod.Spec.SchedulerName = node, "", batch.RunnerScheduler
	} else {
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: Gate})
	}
	if index != noIndex {
		s.giveIndex(pod, index)
	}
	pod.Name = pod.GenerateName[:min(len(pod.GenerateName), maxPrefix)] + suffix(ticket)
	return pod
}

func (s *pass) giveIndex(pod *corev1.Pod, index int) {
	text := strconv.Itoa(index)
	name := s.job.Name[:min(len(s.job.Name), maxPrefix-len(text)-2)]
	pod.GenerateName, pod.Spec.Hostname = name+"-"+text+"-", s.job.Name+"-"+text
	pod.Labels[batch.IndexAnnotation], pod.Annotations[batch.IndexAnnotation] = text, text

	variable := corev1.EnvVar{Name: indexVariable, ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['" + batch.IndexAnnotation + "']"},
	}}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			if !slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == indexVariable }) {
				containers[i].Env = append(containers[i].Env, variable)
			}
		}
	}

	if counted, ignored := s.nextCounts(index); s.perIndex() {
		pod.Annotations[failuresAnnotation] = strconv.Itoa(counted)
		if ignored > 0 {
			pod.Annotations[ignoredAnnotation] = strconv.Itoa(ignored)
		}
	}
}

// suffix gives each of 14 million tickets in a row another name.
func suffix(ticket uint64) string {
	letters := make([]byte, suffixLength)
	for i := range letters {
		letters[i], ticket = alphabet[ticket%uint64(len(alphabet))], ticket/uint64(len(alphabet))
	}
	return string(letters)
}
