// Package serving holds the chart against Knative Serving's own admission code.
// It is a module of its own, so that Serving's dependencies move nobody else's.
package serving

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"knative.dev/pkg/apis"
	"knative.dev/serving/pkg/apis/config"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	"sigs.k8s.io/yaml"
)

func TestServicesPassValidationWithDefaultFeatureFlags(t *testing.T) {
	for name, values := range map[string]string{
		"as shipped":                 "apply=false",
		"applying in two namespaces": "apply=true,retention=0s,namespaces={a,b}",
		"a recorder and an archive":  "storage.record=s3://b/events,storage.archive=s3://b/archive,storage.secretName=s3,policy.default=7d,knative.oidc=true",
		"pod metadata and scales":    "podLabels.team=a,podAnnotations.owner=a,extraEnv[0].name=A,extraEnv[0].value=b,knative.minScale=2,knative.triageMinScale=3",
		"a digest":                   "image.digests.triage=sha256:" + strings.Repeat("0", 64),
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

func TestValuesNeedTheFeatureFlagsThatTheDocsName(t *testing.T) {
	docs, err := os.ReadFile("../../docs/install.md")
	require.NoError(t, err)
	for values, flags := range map[string][]string{
		"nodeSelector.pool=system":       {"kubernetes.podspec-nodeselector"},
		"tolerations[0].operator=Exists": {"kubernetes.podspec-tolerations"},
		"priorityClassName=high":         {"kubernetes.podspec-priorityclassname"},
		"affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].weight=1": {"kubernetes.podspec-affinity"},
		"extraEnv[0].name=NODE,extraEnv[0].valueFrom.fieldRef.fieldPath=spec.nodeName":      {"kubernetes.podspec-fieldref"},
		"storage.claimName=store,storage.archive=/store/archive": {
			"kubernetes.podspec-persistent-volume-claim", "kubernetes.podspec-persistent-volume-write", "kubernetes.podspec-securitycontext",
		},
	} {
		service := services(t, "handlers={workloadgc},"+values)[0]
		require.NotEmpty(t, admit(t, service.DeepCopy()), values)
		require.Empty(t, admit(t, service, flags...), values)
		for _, flag := range flags {
			require.Contains(t, string(docs), "`"+flag+"`")
		}
	}
}

// admit returns the webhook's errors and warnings, with those feature flags enabled.
func admit(t *testing.T, service *servingv1.Service, flags ...string) string {
	t.Helper()
	enabled := map[string]string{}
	for _, flag := range flags {
		enabled[flag] = "enabled"
	}
	features, err := config.NewFeaturesConfigFromMap(enabled)
	require.NoError(t, err)
	settings := config.FromContextOrDefaults(t.Context())
	settings.Features = features
	ctx := apis.WithinCreate(config.ToContext(t.Context(), settings))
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
