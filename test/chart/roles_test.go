package chart

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
)

func rules(t *testing.T, roles manifests) []rbacv1.PolicyRule {
	t.Helper()
	var all []rbacv1.PolicyRule
	for _, role := range roles {
		all = append(all, as[rbacv1.Role](t, role).Rules...)
	}
	require.NotEmpty(t, all)
	return all
}

func TestRolesHaveNoWildcardsAndNoSecrets(t *testing.T) {
	for _, mode := range modes {
		all := render(t, "ops", "apply=true,knative.oidc=true,mode="+mode)
		assert.Empty(t, all.of("Secret"))
		for _, rule := range rules(t, all.of("Role", "ClusterRole")) {
			for _, word := range slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs) {
				assert.NotContains(t, word, "*")
			}
			assert.NotContains(t, rule.Resources, "secrets")
		}
	}
}

func TestObservingRolesWriteOnlyTheirOwnState(t *testing.T) {
	for _, mode := range modes {
		all := render(t, "ops", "mode="+mode)
		for _, rule := range rules(t, all.of("Role", "ClusterRole")) {
			if slices.Equal(rule.Resources, []string{"configmaps"}) {
				assert.NotEmpty(t, rule.ResourceNames)
				assert.Subset(t, all.of("ConfigMap").names(), rule.ResourceNames)
			} else {
				assert.Subset(t, []string{"get", "list", "watch"}, rule.Verbs, "%v", rule.Resources)
			}
		}
	}
}

func TestLimitedInstallKeepsOnlyClusterScopedKindsInClusterRoles(t *testing.T) {
	for _, mode := range modes {
		for _, rule := range rules(t, render(t, "ops", "apply=true,namespaces={a,b},mode="+mode).of("ClusterRole")) {
			if slices.Equal(rule.Resources, []string{"namespaces"}) {
				assert.Equal(t, []string{"a", "b"}, rule.ResourceNames)
			} else {
				assert.Equal(t, []string{"admissionchecks"}, rule.Resources)
			}
		}
	}
}

func TestExtraOwnersCanBeRead(t *testing.T) {
	role := render(t, "ops", "extraOwners.batch={arrayjobs}").named(t, "ClusterRole/ops:workloadgc")
	for _, resources := range [][]string{{"cronjobs", "jobs"}, {"arrayjobs"}} {
		assert.Contains(t, rules(t, manifests{role}), rbacv1.PolicyRule{APIGroups: []string{"batch"}, Resources: resources, Verbs: []string{"get", "list"}})
	}
}

// A hold may be on any owner, and a launcher pod owns the job that it starts.
func TestEachHandlerThatObeysHoldsMayGetPods(t *testing.T) {
	all := render(t, "ops", "mode=knative")
	for _, name := range []string{"podfinalizer", "slicereplacer", "workloadgc", "orphanworkload", "orphanpod"} {
		assert.True(t, slices.ContainsFunc(rules(t, manifests{all.named(t, "ClusterRole/ops:"+name)}), func(rule rbacv1.PolicyRule) bool {
			return slices.Contains(rule.Resources, "pods") && slices.Contains(rule.Verbs, "get")
		}), name)
	}
}
