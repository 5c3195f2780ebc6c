package jobs

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const killed = 137

func stamp(at time.Time) string { return fmt.Sprintf("%q", at.UTC().Format(time.RFC3339)) }

// farAhead is a finish time that makes a backoff outlast any test.
func farAhead() time.Time { return time.Now().Add(time.Hour) }

func (s *side) bind(pod *corev1.Pod) {
	s.t.Helper()
	require.NoError(s.t, s.lab.Bind(s.t.Context(), s.namespace, pod.Name))
}

// start binds the pod and makes it ready.
func (s *side) start(pod *corev1.Pod) *corev1.Pod {
	s.t.Helper()
	s.bind(pod)
	require.NoError(s.t, s.lab.SetPhase(s.t.Context(), s.namespace, pod.Name, corev1.PodRunning))
	return pod
}

func (s *side) succeed(pods ...*corev1.Pod) {
	s.t.Helper()
	for _, pod := range pods {
		s.exit(pod, 0, time.Now())
	}
}

// fail returns the finish time as the pod records it.
func (s *side) fail(pod *corev1.Pod) time.Time {
	s.t.Helper()
	at := time.Now().Truncate(time.Second)
	s.exit(pod, 1, at)
	return at
}

// exit ends a pod, unless it is gone, with any further conditions that are to be true.
func (s *side) exit(pod *corev1.Pod, code int, at time.Time, causes ...corev1.PodConditionType) {
	s.t.Helper()
	phase, conditions := corev1.PodSucceeded, fmt.Sprintf(`{type: Ready, status: "False", lastTransitionTime: %s}`, stamp(at))
	if code != 0 {
		phase = corev1.PodFailed
	}
	for _, cause := range causes {
		conditions += fmt.Sprintf(`, {type: %s, status: "True"}`, cause)
	}
	status := fmt.Sprintf("phase: %s, conditions: [%s], containerStatuses: [{name: main, state: {terminated: {exitCode: %d, finishedAt: %s}}}]", phase, conditions, code, stamp(at))
	s.ended.Store(pod.UID, true)
	require.NoError(s.t, client.IgnoreNotFound(s.lab.Client.Status().Patch(s.t.Context(), pod.DeepCopy(), s.merge("status", status))))
}

// reap stops the pods that wait for their kubelet to do so, and finishes deleting them.
func (s *side) reap() {
	s.t.Helper()
	for _, pod := range stored[*corev1.Pod](s.podStore) {
		if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace > 0 {
			if _, ended := s.ended.Load(pod.UID); !ended {
				s.exit(pod, killed, time.Now())
			}
			s.delete(pod, client.GracePeriodSeconds(0))
		}
	}
}
