package integration

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/fixture"
)

const demoted = "demoted"

func TestRunOutlastsRevokedPermissions(t *testing.T) {
	revoked := func(left rbacv1.PolicyRule, noticed string, doneMeanwhile ...string) func(*scene) {
		return func(s *scene) { s.outlastsRevocation(left, noticed, doneMeanwhile) }
	}
	all := []string{"*"}
	together(t, map[string]func(*scene){
		"all of them": revoked(rbacv1.PolicyRule{Verbs: []string{"get"}, Resources: []string{"services"}}, "unknown none Workload/expired Forbidden"),
		"to write":    revoked(rbacv1.PolicyRule{Verbs: []string{"get", "list", "watch"}, Resources: all}, "blocked delete Workload/expired Forbidden"),
		"to see the pods and Jobs that Workloads depend on": revoked(
			rbacv1.PolicyRule{Verbs: all, Resources: []string{"workloads", "workloads/status", "namespaces", "configmaps"}},
			"unknown none Workload/of-busy Forbidden", "expired", "old"),
	})
}

func (s *scene) outlastsRevocation(left rbacv1.PolicyRule, noticed string, doneMeanwhile []string) {
	s.allow(demoted, []string{"*"}, "*")
	s.create(expired("swept"))
	epilog := s.run(append(apply, "--as", demoted, "--min-age", "0s", "--sweep-every", "1s")...)
	awaitReport(epilog, "applied delete Workload/swept RetentionExpired")
	l, busy := newLeftovers(), fixture.Job("busy")
	bystanders := append(l.bystanders(), trackedPod("still-running", busy).Released(), admitted("of-busy", busy))

	s.setRole(left, false)
	s.create(append(l.all(), bystanders[len(l.bystanders()):]...)...)
	before := s.versions(bystanders...)
	awaitReport(epilog, noticed)

	for _, finding := range inState(epilog, handler.Applied) {
		assert.Contains(s.t, slices.Concat(doneMeanwhile, []string{"swept"}), finding.Name)
	}

	s.setRole(rbacv1.PolicyRule{Verbs: []string{"*"}, Resources: []string{"*"}}, true)

	awaitReport(epilog, append(work(handler.Applied), "waiting none Workload/of-busy PodsRunning")...)
	epilog.Stop()
	s.assertTidied(l)
	assert.Equal(s.t, before, s.versions(bystanders...))
}

// setRole leaves the demoted user one rule, and returns once that decides whether it may patch pods.
func (s *scene) setRole(rule rbacv1.PolicyRule, patchesPods bool) {
	s.t.Helper()
	rule.APIGroups = []string{"*"}
	require.NoError(s.t, s.Client.Update(s.t.Context(), &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: demoted}, Rules: []rbacv1.PolicyRule{rule},
	}))
	s.await("the role is in force", func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: demoted, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: s.Namespace, Verb: "patch", Resource: "pods"},
		}}
		require.NoError(s.t, s.Client.Create(s.t.Context(), review))
		return review.Status.Allowed == patchesPods
	})
}
