//go:build knative

package knative

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// pod is a pod's first container, with a local program in place of its image.
type pod struct {
	client.ObjectKey
	spec    corev1.PodSpec
	program string
	host    host
	process *controlplane.Process
}

// run does the kubelet's part. The program gets its container's arguments and environment,
// then the overrides, written NAME=value. A pod that is running is restarted.
func (c *cluster) run(t *testing.T, p *pod, overrides ...string) {
	t.Helper()
	if p.process == nil {
		c.pods = append(c.pods, p)
	} else {
		require.NoError(t, p.process.Stop())
	}
	kubeconfig, err := c.PodKubeconfig(t.Context(), p.Namespace, p.spec.ServiceAccountName)
	require.NoError(t, err)

	container := p.spec.Containers[0]
	require.Empty(t, container.EnvFrom, "%s: envFrom is not supported", p.Name)
	command := []string{"env", "-i", "KUBECONFIG=" + kubeconfig}
	for _, variable := range container.Env {
		command = append(command, variable.Name+"="+c.valueOf(t, p, variable))
	}
	command = p.host.enter(slices.Concat(command, overrides, []string{p.program}, container.Args)...)
	p.process, err = c.StartProgram(command[0], command[1:]...)
	require.NoError(t, err)
}

func (c *cluster) valueOf(t *testing.T, p *pod, variable corev1.EnvVar) string {
	from := variable.ValueFrom
	switch {
	case from == nil:
		return variable.Value
	case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.name":
		return p.Name
	case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
		return p.Namespace
	}
	require.NotNil(t, from.ConfigMapKeyRef, "%s: the source of %s is not supported", p.Name, variable.Name)
	var config corev1.ConfigMap
	require.NoError(t, c.Client.Get(t.Context(), client.ObjectKey{Namespace: p.Namespace, Name: from.ConfigMapKeyRef.Name}, &config))
	return config.Data[from.ConfigMapKeyRef.Key]
}

func (c *cluster) showLogs(t *testing.T) {
	for _, p := range c.pods {
		if p.process != nil {
			lines := strings.Split(p.process.Log(), "\n")
			t.Logf("the log of %s ends:\n%s", p.Name, strings.Join(lines[max(0, len(lines)-10):], "\n"))
		}
	}
}
