package controlplane

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Mutate serves a mutating webhook for one operation on a resource and its subresources, in one namespace.
// review returns a JSON patch, or "" to change nothing. It may take its time, up to 30 seconds.
//
// Mutate returns once the webhook is in force, and undo once it no longer is.
func (c *Cluster) Mutate(ctx context.Context, resource schema.GroupResource, operation admissionregistrationv1.OperationType,
	namespace string, review func(*admissionv1.AdmissionRequest) (patch string),
) (undo func() error, err error) {
	closedPort, err := freePort()
	if err != nil {
		return nil, err
	}
	server := httptest.NewTLSServer(reviewer(review))
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})

	canary := newCanary()
	webhooks := []admissionregistrationv1.MutatingWebhook{{
		Name:              "mutate.epilog.test",
		ClientConfig:      admissionregistrationv1.WebhookClientConfig{URL: &server.URL, CABundle: authority},
		Rules:             []admissionregistrationv1.RuleWithOperations{rule(resource, operation)},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		TimeoutSeconds:    new(int32(30)),
	}, {
		Name:           canary + ".epilog.test",
		ClientConfig:   admissionregistrationv1.WebhookClientConfig{URL: new("https://" + address(closedPort))},
		Rules:          []admissionregistrationv1.RuleWithOperations{canaryRule},
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{canaryLabel: canary}},
	}}
	for i := range webhooks {
		webhooks[i].SideEffects, webhooks[i].AdmissionReviewVersions = new(admissionregistrationv1.SideEffectClassNone), []string{"v1"}
	}
	unregister, err := c.refuse(ctx, canary, &admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "mutate-"}, Webhooks: webhooks,
	})
	if err != nil {
		server.Close()
		return nil, err
	}
	return func() error {
		defer server.Close()
		return unregister()
	}, nil
}

func reviewer(patchFor func(*admissionv1.AdmissionRequest) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return // The API server has hung up.
		}
		request := review.Request
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
		if patch := patchFor(request); patch != "" {
			review.Response.Patch, review.Response.PatchType = []byte(patch), new(admissionv1.PatchTypeJSONPatch)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // The API server reports an answer that does not arrive.
	}
}
