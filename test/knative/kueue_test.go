//go:build knative

package knative

import (
	"slices"

	"github.com/stretchr/testify/assert"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/knative/client"
)

func collectsFromZeroWithoutKueue(s *scene) {
	s.install(usual)
	s.collectWithoutKueue(triage)
}

func staysUpWithoutAnExemption(s *scene) {
	s.removeExemption()
	s.upgrade(usual)
	s.collectWithoutKueue(triage, "workloadgc")

	_, err := client.Shell(s.ctx, "kubectl run probe -n epilog --image=probe --dry-run=server")
	assert.ErrorContains(s, err, "mpod.kb.io", "no pod could have started")
}

// collectWithoutKueue stops Kueue when only those Services are up. Workloads that need no patch must still be collected.
func (s *scene) collectWithoutKueue(awake ...string) {
	s.Helper()
	s.holdBacklog(3, func(name string) *fixture.WorkloadBuilder { return expired(name).Released() })
	s.check(s.AwaitZero(s.ctx, awake...))
	s.check(s.StopKueue(s.ctx))
	s.Cleanup(func() { s.check(s.ResumeKueue(s.ctx)) })

	s.releaseBacklog()
	s.awaitEmptyBacklog()
}

// removeExemption leaves Kueue's webhooks as it ships them.
func (s *scene) removeExemption() {
	s.Helper()
	cover := func(selector *metav1.LabelSelector) {
		selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
			return slices.Equal(r.Values, []string{client.Namespace})
		})
	}
	var mutating admissionregistrationv1.MutatingWebhookConfiguration
	s.check(s.Client.Get(s.ctx, kube.ObjectKey{Name: "kueue-mutating-webhook-configuration"}, &mutating))
	for _, webhook := range mutating.Webhooks {
		cover(webhook.NamespaceSelector)
	}
	s.check(s.Client.Update(s.ctx, &mutating))

	var validating admissionregistrationv1.ValidatingWebhookConfiguration
	s.check(s.Client.Get(s.ctx, kube.ObjectKey{Name: "kueue-validating-webhook-configuration"}, &validating))
	for _, webhook := range validating.Webhooks {
		cover(webhook.NamespaceSelector)
	}
	s.check(s.Client.Update(s.ctx, &validating))
}
