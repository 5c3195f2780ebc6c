package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestOutcomeOf(t *testing.T) {
	job := func(reason string) *fixture.WorkloadBuilder {
		return fixture.Workload("w").For(fixture.Job("j")).Finished(reason)
	}
	group := func(reason string) *fixture.WorkloadBuilder { return fixture.GroupWorkload("g", 2).Finished(reason) }
	for _, tc := range []struct {
		name  string
		given fixture.Builder
		want  policy.Outcome
	}{
		{"a Job succeeded", job("Succeeded"), policy.Succeeded},
		{"a Job failed", job("Failed"), policy.Failed},
		{"a Job never started", job("FailedToStart"), policy.Failed},
		{"a Job under Kueue 0.6", job("JobFinished"), policy.OtherOutcome},
		{"a slice was replaced", job("WorkloadSliceReplaced"), policy.Replaced},
		{"a failed pod's own message says otherwise", job("Failed").PodsSucceeded(1, 1), policy.Failed},
		{"all of a group succeeded", group("Succeeded").PodsSucceeded(2, 2), policy.Succeeded},
		{"part of a group did", group("Succeeded").PodsSucceeded(1, 2), policy.Failed},
		{"none did", group("Succeeded").PodsSucceeded(0, 2), policy.Failed},
		{"all did under Kueue 0.6", group("JobFinished").PodsSucceeded(2, 2), policy.Succeeded},
		{"none did under Kueue 0.6", group("JobFinished").PodsSucceeded(0, 2), policy.Failed},
		{"a group does not say", group("Succeeded"), policy.OtherOutcome},
		{"a group lost its pods", group("OwnerNotFound"), policy.OtherOutcome},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, policy.OutcomeOf(fixture.Object(tc.given).(*object.Workload)))
		})
	}
}
