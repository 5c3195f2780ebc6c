package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/object"
)

// leaseLasts is several times what Kueue's leader takes to renew.
const leaseLasts = time.Minute

// trace is the few fields of a Lease, Deployment or webhook configuration that can betray Kueue.
type trace struct {
	Metadata object.Meta `json:"metadata"`
	Spec     struct {
		RenewTime time.Time `json:"renewTime"`
	} `json:"spec"`
	Webhooks []struct {
		Name string `json:"name"`
	} `json:"webhooks"`
}

// SignOfKueue returns something which shows that Kueue is still installed, or "" if nothing does.
func (c *Client) SignOfKueue(ctx context.Context) (string, error) {
	leads := func(t trace) bool { return c.Now().Sub(t.Spec.RenewTime) < leaseLasts }
	exists := func(trace) bool { return true }
	intercepts := func(t trace) bool {
		for _, webhook := range t.Webhooks {
			if strings.HasSuffix(webhook.Name, "workload.kb.io") || webhook.Name == "vclusterqueue.kb.io" {
				return true
			}
		}
		return false
	}
	for _, look := range []struct {
		path, param, selector, what string
		shows                       func(trace) bool
	}{
		{"coordination.k8s.io/v1/leases", "fieldSelector", "metadata.name=c1f6bfd2.kueue.x-k8s.io", "a leader holds Lease", leads},
		{"apps/v1/deployments", "fieldSelector", "metadata.name=kueue-controller-manager", "there is still Deployment", exists},
		{"apps/v1/deployments", "labelSelector", "app.kubernetes.io/name=kueue", "there is still Deployment", exists},
		{"admissionregistration.k8s.io/v1/validatingwebhookconfigurations", "labelSelector", "", "its webhooks are in ValidatingWebhookConfiguration", intercepts},
		{"admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", "labelSelector", "", "its webhooks are in MutatingWebhookConfiguration", intercepts},
	} {
		body, err := send(ctx, c.rest.Get().AbsPath("/apis", look.path).Param(look.param, look.selector))
		if err != nil {
			return "", err
		}
		var list struct {
			Items []trace `json:"items"`
		}
		if err := json.Unmarshal(body, &list, object.JSON); err != nil {
			return "", unreadable(object.Unquoted(err))
		}
		for _, t := range list.Items {
			if look.shows(t) {
				return fmt.Sprintf("%s %s", look.what, strings.TrimPrefix(t.Metadata.Namespace+"/"+t.Metadata.Name, "/")), nil
			}
		}
	}
	return "", nil
}

// CRDName returns the name of the CustomResourceDefinition that serves the kind.
func (c *Client) CRDName(ctx context.Context, kind schema.GroupKind) (string, error) {
	found, err := c.resource(ctx, kind)
	return found.GroupResource().String(), err
}
