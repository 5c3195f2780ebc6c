package released

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/product"
)

// The Job needs six successes, three at a time, and waits ten minutes after a failure.
func TestAHalfRunJobEndsWithExactCounts(t *testing.T) {
	s := newScene(t, "team-c", "job.jsonl")
	require.Equal(t, "active=2 succeeded=3 failed=0 uncounted=1", counts(s.job()))
	require.Equal(t, map[string]int{"Succeeded": 3, "Failed tracked": 1, "Running tracked": 1, "Pending tracked gated": 1}, s.podStates())
	ledger := decodeLines[struct{ LastFailure time.Time }](t, s.job().Annotations["epilog.dev/ledger"])[0]
	storedPods := s.pods()

	// The failure is counted once and the admitted pod starts, but no pod is created during the backoff.
	s.setClock(ledger.LastFailure.Add(time.Minute))
	assert.Contains(t, s.runJobs(), "waiting Backoff")
	assert.Equal(t, "active=2 succeeded=3 failed=1 uncounted=0", counts(s.job()))
	assert.Equal(t, map[string]int{"Succeeded": 3, "Failed": 1, "Running tracked": 1, "Pending tracked": 1}, s.podStates())

	s.setClock(ledger.LastFailure.Add(11 * time.Minute))
	s.runJobs()
	assert.Equal(t, "active=3 succeeded=3 failed=1 uncounted=0", counts(s.job()))

	for _, pod := range s.pods() {
		if pod.Status.Phase == corev1.PodPending {
			require.NoError(t, s.Bind(t.Context(), s.namespace, pod.Name))
		}
		if pod.Status.Phase != corev1.PodFailed {
			require.NoError(t, s.SetPhase(t.Context(), s.namespace, pod.Name, corev1.PodSucceeded))
		}
	}
	s.runJobs()

	job := s.job()
	assert.Equal(t, "active=0 succeeded=6 failed=1 uncounted=0", counts(job))
	conditions := map[batchv1.JobConditionType]corev1.ConditionStatus{}
	for _, condition := range job.Status.Conditions {
		conditions[condition.Type] = condition.Status
	}
	assert.Equal(t, corev1.ConditionTrue, conditions[batchv1.JobComplete])
	assert.Equal(t, map[string]int{"Succeeded": 6, "Failed": 1}, s.podStates())
	assert.Subset(t, uids(s.pods()), uids(storedPods), "no stored pod was replaced")
}

// runJobs has jobrunner sweep once, and returns the reasons that it gave.
func (s *scene) runJobs() map[string]int {
	s.t.Helper()
	epilog := product.Run(s.t, "sweep", "--kubeconfig", s.tap.Kubeconfig, "-n", s.namespace, "--handlers", "jobrunner", "--apply", "-o", "json")
	require.Zero(s.t, epilog.Wait())
	return reasons(s.t, epilog)
}

func (s *scene) job() *batchv1.Job {
	s.t.Helper()
	var job batchv1.Job
	require.NoError(s.t, s.Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.namespace, Name: "train"}, &job))
	return &job
}

func (s *scene) pods() []corev1.Pod {
	s.t.Helper()
	var list corev1.PodList
	require.NoError(s.t, s.Client.List(s.t.Context(), &list, client.InNamespace(s.namespace)))
	return list.Items
}

// podStates counts the pods by phase, and by whether they still have a finalizer or a scheduling gate.
func (s *scene) podStates() map[string]int {
	s.t.Helper()
	states := map[string]int{}
	for _, pod := range s.pods() {
		state := string(pod.Status.Phase)
		if len(pod.Finalizers) > 0 {
			state += " tracked"
		}
		if len(pod.Spec.SchedulingGates) > 0 {
			state += " gated"
		}
		states[state]++
	}
	return states
}

func counts(job *batchv1.Job) string {
	status, uncounted := job.Status, 0
	if pods := status.UncountedTerminatedPods; pods != nil {
		uncounted = len(pods.Succeeded) + len(pods.Failed)
	}
	return fmt.Sprintf("active=%d succeeded=%d failed=%d uncounted=%d", status.Active, status.Succeeded, status.Failed, uncounted)
}

func uids(pods []corev1.Pod) []string {
	var uids []string
	for _, pod := range pods {
		uids = append(uids, string(pod.UID))
	}
	return uids
}
