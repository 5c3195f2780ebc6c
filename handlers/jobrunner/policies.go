package jobrunner

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/epilog-k8s/epilog/shared/object"
)

// failureAction returns what the first matching rule says of a failed pod, and why.
func (s *pass) failureAction(pod *object.Pod) (action batchv1.PodFailurePolicyAction, why string) {
	if s.job.Spec.PodFailurePolicy == nil {
		return batchv1.PodFailurePolicyActionCount, ""
	}
	for i, rule := range s.job.Spec.PodFailurePolicy.Rules {
		if match := matchRule(rule, pod); match != "" {
			return rule.Action, fmt.Sprintf("%s matching %s rule at index %d", match, rule.Action, i)
		}
	}
	return batchv1.PodFailurePolicyActionCount, ""
}

// matchRule words a match as Kubernetes does, since people's tools read these messages.
func matchRule(rule batchv1.PodFailurePolicyRule, pod *object.Pod) string {
	if codes := rule.OnExitCodes; codes != nil {
		for _, c := range containers(pod) {
			if exit := c.State.Exit; exit != nil && exit.Code != 0 && (codes.ContainerName == nil || *codes.ContainerName == c.Name) &&
				slices.Contains(codes.Values, exit.Code) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn) {
				return fmt.Sprintf("Container %s for pod %s/%s failed with exit code %d", c.Name, pod.Namespace, pod.Name, exit.Code)
			}
		}
	}
	for _, c := range pod.Status.Conditions {
		for _, pattern := range rule.OnPodConditions {
			if c.Type == string(pattern.Type) && c.Status == string(pattern.Status) {
				return fmt.Sprintf("Pod %s/%s has condition %s", pod.Namespace, pod.Name, c.Type)
			}
		}
	}
	return ""
}

// counts reports whether the pod's failure is one of status.failed.
func (s *pass) counts(pod *object.Pod) bool {
	action, _ := s.failureAction(pod)
	return action != batchv1.PodFailurePolicyActionIgnore
}

// exhaustsIndex reports whether a counted failure is its index's last.
func (s *pass) exhaustsIndex(pod *object.Pod) bool {
	action, _ := s.failureAction(pod)
	return s.perIndex() && (action == batchv1.PodFailurePolicyActionFailIndex || number(pod, failuresAnnotation, 0) >= int(*s.job.Spec.BackoffLimitPerIndex))
}

// metSuccessRule returns the index of the first rule of the success policy that is met, or -1.
func (s *pass) metSuccessRule() int {
	if s.job.Spec.SuccessPolicy == nil {
		return -1
	}
	return slices.IndexFunc(s.job.Spec.SuccessPolicy.Rules, func(rule batchv1.SuccessPolicyRule) bool {
		have, need := s.tally.succeededIndexes.size(), 0
		if rule.SucceededIndexes != nil {
			listed := parseIndexes(*rule.SucceededIndexes, s.completions())
			have, need = listed.common(s.tally.succeededIndexes), listed.size()
		}
		if rule.SucceededCount != nil {
			need = int(*rule.SucceededCount)
		}
		return need > 0 && have >= need
	})
}
