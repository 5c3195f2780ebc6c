package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
)

func TestCheckCreated(t *testing.T) {
	sent := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Labels:      map[string]string{batch.RunnerLabel: "train", "team": "a"},
		Annotations: map[string]string{batch.IndexAnnotation: "3", "note": "b", "epilog.dev/hold": "true"},
		Finalizers:  []string{batch.RunnerFinalizer},
	}}
	sent.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: batch.RunnerGate}}
	keep := handler.Marks{
		Labels: []string{batch.RunnerLabel}, Annotations: []string{batch.IndexAnnotation, batch.NodeAnnotation},
		Finalizer: batch.RunnerFinalizer, Gate: batch.RunnerGate,
	}
	for _, tt := range []struct {
		name    string
		webhook func(*corev1.Pod)
		want    fault.Cause
	}{
		{"additions are fine", func(pod *corev1.Pod) {
			pod.Labels["more"], pod.Finalizers = "x", append(pod.Finalizers, "example.com/more")
			pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: "example.com/more"})
		}, ""},
		{"so is removing what the template brought", func(pod *corev1.Pod) {
			delete(pod.Labels, "team")
			pod.Annotations = map[string]string{batch.IndexAnnotation: "3"}
		}, ""},
		{"a gated pod may get another scheduler", func(pod *corev1.Pod) { pod.Spec.SchedulerName = "other" }, ""},
		{"another index is not", func(pod *corev1.Pod) { pod.Annotations[batch.IndexAnnotation] = "4" }, fault.Denied},
		{"nor a node annotation", func(pod *corev1.Pod) { pod.Annotations[batch.NodeAnnotation] = "node" }, fault.Denied},
	} {
		t.Run(tt.name, func(t *testing.T) {
			answer := sent.DeepCopy()
			tt.webhook(answer)
			assert.Equal(t, tt.want, fault.CauseOf(checkCreated(keep, sent, answer)))
			assert.Contains(t, sent.Annotations, "note", "the pod that was sent is not changed")
		})
	}
}
