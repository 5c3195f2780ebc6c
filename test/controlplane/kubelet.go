package controlplane

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// nodeName names no Node object; the API server does not ask for one.
const nodeName = "node-1"

// conflictBackoff outlasts the bursts in which controllers write to a new pod.
var conflictBackoff = wait.Backoff{Steps: 20, Duration: 5 * time.Millisecond, Factor: 1.3, Jitter: 0.5}

// Bind assigns a pod to a node. It fails while the pod has scheduling gates. A
// bound pod that is deleted before it ends stays until it is deleted again with a
// grace period of zero, since no kubelet confirms that it stopped.
func (c *Cluster) Bind(ctx context.Context, namespace, pod string) error {
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod},
		Target:     corev1.ObjectReference{Kind: "Node", Name: nodeName},
	}
	if err := c.Clientset.CoreV1().Pods(namespace).Bind(ctx, binding, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("bind pod %s/%s: %w", namespace, pod, err)
	}
	return nil
}

// SetPhase moves a pod to a phase, with the start time and readiness conditions
// that a kubelet would write. It writes no container statuses.
func (c *Cluster) SetPhase(ctx context.Context, namespace, pod string, phase corev1.PodPhase) error {
	pods := c.Clientset.CoreV1().Pods(namespace)
	err := retry.RetryOnConflict(conflictBackoff, func() error {
		current, err := pods.Get(ctx, pod, metav1.GetOptions{})
		if err != nil {
			return err
		}
		enterPhase(&current.Status, phase, metav1.Now())
		_, err = pods.UpdateStatus(ctx, current, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("set pod %s/%s to %s: %w", namespace, pod, phase, err)
	}
	return nil
}

func enterPhase(status *corev1.PodStatus, phase corev1.PodPhase, now metav1.Time) {
	status.Phase = phase
	if status.StartTime == nil {
		status.StartTime = &now
	}

	readiness := corev1.PodCondition{Status: corev1.ConditionFalse, LastTransitionTime: now}
	switch phase {
	case corev1.PodRunning:
		readiness.Status = corev1.ConditionTrue
	case corev1.PodSucceeded:
		readiness.Reason = "PodCompleted"
	case corev1.PodFailed:
		readiness.Reason = "PodFailed"
	default:
		readiness.Reason = "ContainersNotReady"
	}
	for _, readiness.Type = range []corev1.PodConditionType{corev1.PodReady, corev1.ContainersReady} {
		setCondition(status, readiness)
	}
}

func setCondition(status *corev1.PodStatus, condition corev1.PodCondition) {
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition.Type })
	if i < 0 {
		status.Conditions = append(status.Conditions, condition)
		return
	}
	if previous := status.Conditions[i]; previous.Status == condition.Status {
		condition.LastTransitionTime = previous.LastTransitionTime
	}
	status.Conditions[i] = condition
}
