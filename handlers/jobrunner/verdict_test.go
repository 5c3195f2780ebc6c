package jobrunner

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/shared/object"
)

// Each row adds a cause that outranks all before it.
func TestVerdictOrder(t *testing.T) {
	var edits []func(*batchv1.Job)
	for _, tt := range []struct {
		want string
		add  func(*batchv1.Job)
	}{
		{"SuccessPolicy", func(job *batchv1.Job) {
			asIndexed(job)
			job.Spec.SuccessPolicy = &batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{{SucceededCount: new(int32(1))}}}
		}},
		{"FailedIndexes", func(job *batchv1.Job) { job.Spec.BackoffLimitPerIndex = new(int32(0)) }},
		{"MaxFailedIndexesExceeded", func(job *batchv1.Job) { job.Spec.MaxFailedIndexes = new(int32(0)) }},
		{"DeadlineExceeded", func(job *batchv1.Job) { job.Spec.ActiveDeadlineSeconds = new(int64(60)) }},
		{"BackoffLimitExceeded", func(job *batchv1.Job) { job.Spec.BackoffLimit = new(int32(0)) }},
		{"PodFailurePolicy", func(job *batchv1.Job) { job.Spec.PodFailurePolicy = onExit(batchv1.PodFailurePolicyActionFailJob, 1) }},
	} {
		edits = append(edits, tt.add)
		t.Run(tt.want, func(t *testing.T) {
			c := newCluster(newJob(2, 2, edits...))
			c.reconcile(t)
			c.now = c.now.Add(time.Minute)
			c.endPods(0, 1)
			c.reconcile(t)
			var reasons []string
			for _, condition := range c.job.Status.Conditions {
				reasons = append(reasons, condition.Reason)
			}
			assert.Equal(t, []string{tt.want, tt.want}, reasons)
			assert.True(t, ended(c.job))
		})
	}
}

func TestFailureRules(t *testing.T) {
	codes := func(container *string, operator batchv1.PodFailurePolicyOnExitCodesOperator, values ...int32) batchv1.PodFailurePolicyRule {
		return batchv1.PodFailurePolicyRule{OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{ContainerName: container, Operator: operator, Values: values}}
	}
	disrupted := func(status corev1.ConditionStatus) batchv1.PodFailurePolicyRule {
		return batchv1.PodFailurePolicyRule{OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: status}}}
	}
	exited := func(name string, code int32) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}}
	}
	pod := object.FromPod(&corev1.Pod{Status: corev1.PodStatus{
		InitContainerStatuses: []corev1.ContainerStatus{exited("init", 2)},
		ContainerStatuses:     []corev1.ContainerStatus{exited("fine", 0), exited("main", 3)},
		Conditions:            []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
	}})
	pod.Namespace, pod.Name = "team", "p"
	for _, tt := range []struct {
		name string
		rule batchv1.PodFailurePolicyRule
		want string
	}{
		{"containers come before init containers", codes(nil, "In", 2, 3), "Container main for pod team/p failed with exit code 3"},
		{"a rule may name its container", codes(new("init"), "In", 2, 3), "Container init for pod team/p failed with exit code 2"},
		{"zero never matches", codes(nil, "NotIn", 2, 3), ""},
		{"a condition matches", disrupted(corev1.ConditionTrue), "Pod team/p has condition DisruptionTarget"},
		{"but only with its status", disrupted(corev1.ConditionFalse), ""},
	} {
		t.Run(tt.name, func(t *testing.T) { assert.Equal(t, tt.want, matchRule(tt.rule, pod)) })
	}
}

func TestSuccessRules(t *testing.T) {
	for _, tt := range []struct {
		name string
		rule batchv1.SuccessPolicyRule
		met  bool
	}{
		{"all listed indexes", batchv1.SuccessPolicyRule{SucceededIndexes: new("0,2")}, true},
		{"one listed index is missing", batchv1.SuccessPolicyRule{SucceededIndexes: new("0-2")}, false},
		{"a count among the listed", batchv1.SuccessPolicyRule{SucceededIndexes: new("0-2"), SucceededCount: new(int32(2))}, true},
		{"others do not add to it", batchv1.SuccessPolicyRule{SucceededIndexes: new("0-2"), SucceededCount: new(int32(3))}, false},
		{"a count overall", batchv1.SuccessPolicyRule{SucceededCount: new(int32(3))}, true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := pass{job: newJob(5, 5, asIndexed), tally: tally{succeededIndexes: parseIndexes("0,2,4", 5)}}
			s.job.Spec.SuccessPolicy = &batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{tt.rule}}
			assert.Equal(t, tt.met, s.metSuccessRule() == 0)
		})
	}
}
