// Package serving holds the chart against Knative Serving's own admission code.
// It is a module of its own, so that Serving's dependencies move nobody else's.
package serving

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"knative.dev/pkg/apis"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	"sigs.k8s.io/yaml"
)

func TestServicesPassValidationWithDefaultFeatureFlags(t *testing.T) {
	for name, values := range map[string]string{
		"as shipped":                 "apply=false",
		"applying in two namespaces": "apply=true,retention=0s,namespaces={a,b}",
		"a recorder and an archive":  "storage.record=s3://b/events,storage.archive=s3://b/archive,storage.secretName=s3,policy.default=7d,knative.oidc=true",
		"the longest deadline":       "sweepDeadlineSeconds=240",
		"every extra":                "knative.oidc=true,sink=http://audit,logging.level=debug,observability.tracing.protocol=stdout,image.pullSecrets={pull}",
	} {
		t.Run(name, func(t *testing.T) {
			for _, service := range services(t, values) {
				require.Empty(t, admit(t, service), service.Name)
			}
		})
	}
}

func TestValidationRefusesWhatNeedsAFeatureFlag(t *testing.T) {
	service := services(t, "apply=false")[0]
	service.Spec.Template.Spec.NodeSelector = map[string]string{"pool": "system"}
	require.Contains(t, admit(t, service), "nodeSelector")
}

// admit returns the webhook's errors and warnings.
func admit(t *testing.T, service *servingv1.Service) string {
	ctx := apis.WithinCreate(t.Context())
	service.SetDefaults(ctx)
	if refusal := service.Validate(ctx); refusal != nil {
		return refusal.Error()
	}
	return ""
}

func services(t *testing.T, values string) []*servingv1.Service {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "../tools/install.sh", "helm").CombinedOutput()
	require.NoError(t, err, "%s", output)
	// A ko:// reference is no image name, and never reaches a cluster.
	output, err = exec.CommandContext(t.Context(), "../../.tools/bin/helm", "template", "epilog", "../../config/chart",
		"--namespace", "epilog", "--set", "image.repository=epilog", "--set", values).CombinedOutput()
	require.NoError(t, err, "%s", output)

	var found []*servingv1.Service
	for document := range strings.SplitSeq(string(output), "\n---\n") {
		if strings.Contains(document, "\nkind: Service\n") {
			service := new(servingv1.Service)
			require.NoError(t, yaml.UnmarshalStrict([]byte(document), service))
			found = append(found, service)
		}
	}
	require.NotEmpty(t, found)
	return found
}
