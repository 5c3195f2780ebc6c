package node

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// ContainerIDFormat is the form of a container's ID, which holds its process ID.
const ContainerIDFormat = "process://%d"

func waitingContainers(pod *corev1.Pod) (statuses []corev1.ContainerStatus) {
	for _, container := range pod.Spec.Containers {
		statuses = append(statuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image,
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}},
		})
	}
	return statuses
}

func markRunning(status *corev1.ContainerStatus, pid int) {
	status.ContainerID = fmt.Sprintf(ContainerIDFormat, pid)
	status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
}

func markSucceeded(status *corev1.ContainerStatus) {
	status.Ready = false
	status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: metav1.Now()}}
}

func markCrashed(status *corev1.ContainerStatus, exitCode int) {
	status.Ready = false
	status.RestartCount++
	status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: int32(exitCode), FinishedAt: metav1.Now()}
}

// report changes the status of one container, and writes the pod's.
func (w *worker) report(container int, change func(*corev1.ContainerStatus)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.containers[container])
	w.writeStatus(w.alive)
}

// reportEnd gives a deleted pod its final phase.
func (w *worker) reportEnd(ctx context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.containers {
		markSucceeded(&w.containers[i])
	}
	w.writeStatus(ctx)
}

// writeStatus leaves a pod that has ended alone, so that a test can make one fail.
func (w *worker) writeStatus(ctx context.Context) {
	pods := w.client.CoreV1().Pods(w.pod.Namespace)
	write := func() error {
		live, err := pods.Get(ctx, w.pod.Name, metav1.GetOptions{})
		if err != nil || live.UID != w.pod.UID || live.Status.Phase == corev1.PodSucceeded || live.Status.Phase == corev1.PodFailed {
			return err
		}
		live.Status.PodIP, live.Status.HostIP = w.sandbox.ip, nodeIP
		setContainers(&live.Status, w.containers, metav1.Now())
		_, err = pods.UpdateStatus(ctx, live, metav1.UpdateOptions{})
		return err
	}
	backoff := retry.DefaultRetry
	backoff.Steps = 100
	w.persist(ctx, "report on "+w.pod.Name, func() error { return retry.RetryOnConflict(backoff, write) })
}

// setContainers derives a pod's phase and readiness from its containers.
func setContainers(status *corev1.PodStatus, containers []corev1.ContainerStatus, now metav1.Time) {
	status.ContainerStatuses = containers
	if status.StartTime == nil {
		status.StartTime = &now
	}
	status.Phase = corev1.PodRunning
	if !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.State.Terminated == nil }) {
		status.Phase = corev1.PodSucceeded
	}

	ready := corev1.ConditionTrue
	if slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return !c.Ready }) {
		ready = corev1.ConditionFalse
	}
	for _, kind := range []corev1.PodConditionType{corev1.ContainersReady, corev1.PodReady} {
		condition := corev1.PodCondition{Type: kind, Status: ready, LastTransitionTime: now}
		i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
		if i < 0 {
			status.Conditions = append(status.Conditions, condition)
		} else if status.Conditions[i].Status != ready {
			status.Conditions[i] = condition
		}
	}
}
