package jobs

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// mutation is what a webhook does to the requests of one namespace.
type mutation struct {
	// resource is "pods" or "jobs/status".
	resource  string
	operation admissionv1.Operation
	// patch is one operation of a JSON patch.
	patch string
	// sparesDryRuns makes the webhook change only real requests.
	sparesDryRuns bool
}

// mutate returns once the webhook is in force. After mend, it changes nothing.
func (s *side) mutate(m mutation) (mend func()) {
	var called, mended atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return // the API server has hung up
		}
		called.Store(true)
		request := review.Request
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
		spared := mended.Load() || request.Resource.Resource == "configmaps" || m.sparesDryRuns && *request.DryRun
		if !spared {
			review.Response.Patch, review.Response.PatchType = []byte("["+m.patch+"]"), new(admissionv1.PatchTypeJSONPatch)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // the API server reports an answer that does not arrive
	}))
	s.t.Cleanup(server.Close)

	rule := func(resource string, operation admissionv1.Operation) registrationv1.RuleWithOperations {
		return registrationv1.RuleWithOperations{
			Operations: []registrationv1.OperationType{registrationv1.OperationType(operation)},
			Rule:       registrationv1.Rule{APIGroups: []string{"", "batch"}, APIVersions: []string{"v1"}, Resources: []string{resource}},
		}
	}
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	s.create(&registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.namespace},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name:                    "mutate.epilog.test",
			ClientConfig:            registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: authority},
			Rules:                   []registrationv1.RuleWithOperations{rule(m.resource, m.operation), rule("configmaps", admissionv1.Create)},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.namespace}},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	})
	s.await("the webhook to be called", func() bool {
		assert.NoError(s.t, s.lab.Client.Create(s.t.Context(), &corev1.ConfigMap{ObjectMeta: s.meta("canary")}, client.DryRunAll))
		return called.Load()
	})
	return func() { mended.Store(true) }
}

// forbid has a policy refuse the pods for which the condition is true.
func (s *side) forbid(condition string) {
	_, err := s.lab.Deny(s.t.Context(), s.namespace, corev1.Resource("pods"), registrationv1.Create, s.namespace,
		"object.kind == 'Pod' && ("+condition+")", "not here")
	require.NoError(s.t, err)
}
