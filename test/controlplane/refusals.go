package controlplane

import (
	"context"
	"errors"
	"fmt"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Deny has a ValidatingAdmissionPolicy refuse an operation on a resource and its
// subresources whenever celCondition is true. The refusal has a policy's default
// status, 422 Invalid. An empty namespace means all of them.
//
// Deny returns once the policy is in force, and undo once it no longer is.
func (c *Cluster) Deny(ctx context.Context, name string, resource schema.GroupResource, operation admissionregistrationv1.OperationType,
	namespace, celCondition, message string,
) (undo func() error, err error) {
	canary := newCanary()
	isCanary := fmt.Sprintf("(has(request.name) && request.name == %q)", canary)
	inScope := "true"
	if namespace != "" {
		inScope = fmt.Sprintf("(has(request.namespace) && request.namespace == %q)", namespace)
	}

	policy := &admissionregistrationv1.ValidatingAdmissionPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: admissionregistrationv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionregistrationv1.MatchResources{
				ResourceRules: []admissionregistrationv1.NamedRuleWithOperations{
					{RuleWithOperations: rule(resource, operation)},
					{RuleWithOperations: canaryRule, ResourceNames: []string{canary}},
				},
			},
			MatchConditions: []admissionregistrationv1.MatchCondition{{Name: "in-scope", Expression: isCanary + " || " + inScope}},
			Validations: []admissionregistrationv1.Validation{
				{Expression: "!" + isCanary, Message: canary},
				{Expression: isCanary + " || !(" + celCondition + ")", Message: message},
			},
		},
	}
	binding := &admissionregistrationv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName:        name,
			ValidationActions: []admissionregistrationv1.ValidationAction{admissionregistrationv1.Deny},
		},
	}
	return c.refuse(ctx, canary, policy, binding)
}

// DeadWebhook registers a validating webhook that nothing serves, so that updates
// to a resource and its subresources fail with 500 "failed calling webhook".
// webhookName needs at least three segments, as "vpod.kb.io" has. An empty
// namespace means all of them.
//
// DeadWebhook returns once updates fail, and undo once they no longer do.
func (c *Cluster) DeadWebhook(ctx context.Context, webhookName string, resource schema.GroupResource, namespace string) (undo func() error, err error) {
	closedPort, err := freePort()
	if err != nil {
		return nil, err
	}
	webhook := deadWebhook(webhookName, closedPort, rule(resource, admissionregistrationv1.Update))
	if namespace != "" {
		webhook.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
	}

	canary := newCanary()
	canaryWebhook := deadWebhook(canary+".epilog.test", closedPort, canaryRule)
	canaryWebhook.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{canaryLabel: canary}}

	return c.refuse(ctx, canary, &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "dead-webhook-"},
		Webhooks:   []admissionregistrationv1.ValidatingWebhook{webhook, canaryWebhook},
	})
}

func deadWebhook(name string, port int, rules ...admissionregistrationv1.RuleWithOperations) admissionregistrationv1.ValidatingWebhook {
	return admissionregistrationv1.ValidatingWebhook{
		Name:                    name,
		ClientConfig:            admissionregistrationv1.WebhookClientConfig{URL: new("https://" + address(port))},
		Rules:                   rules,
		FailurePolicy:           new(admissionregistrationv1.Fail),
		SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
		AdmissionReviewVersions: []string{"v1"},
	}
}

func rule(resource schema.GroupResource, operation admissionregistrationv1.OperationType) admissionregistrationv1.RuleWithOperations {
	return admissionregistrationv1.RuleWithOperations{
		Operations: []admissionregistrationv1.OperationType{operation},
		Rule: admissionregistrationv1.Rule{
			APIGroups:   []string{resource.Group},
			APIVersions: []string{"*"},
			Resources:   []string{resource.Resource, resource.Resource + "/*"},
		},
	}
}

// Admission configuration takes effect some time after it is written, and nothing
// reports when. So each refusal also refuses a canary, a ConfigMap of its own, and
// dry runs of creating that show whether it is in force.
const canaryLabel = "canary"

var canaryRule = rule(corev1.Resource("configmaps"), admissionregistrationv1.Create)

func newCanary() string {
	return "canary-" + rand.String(10)
}

// refuse creates admission configuration whose refusal of the canary names it.
func (c *Cluster) refuse(ctx context.Context, canary string, configuration ...client.Object) (undo func() error, err error) {
	admitted := func(ctx context.Context) error {
		return c.Client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault,
			Name:      canary,
			Labels:    map[string]string{canaryLabel: canary},
		}}, client.DryRunAll)
	}
	refused := func(ctx context.Context) error {
		switch err := admitted(ctx); {
		case err == nil:
			return errors.New("the refusal is not in force")
		case strings.Contains(err.Error(), canary):
			return nil
		default:
			return err
		}
	}

	var created []client.Object
	undo = func() error {
		ctx := context.WithoutCancel(ctx) // A test's context has ended by the time it cleans up.
		if err := c.deleteIfPresent(ctx, created...); err != nil {
			return err
		}
		return eventually(ctx, admitted)
	}
	for _, object := range configuration {
		if err := c.Client.Create(ctx, object); err != nil {
			return nil, errors.Join(fmt.Errorf("create refusal: %w", err), undo())
		}
		created = append(created, object)
	}
	if err := eventually(ctx, refused); err != nil {
		return nil, errors.Join(err, undo())
	}
	return undo, nil
}
