package chart

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// shell runs commands as a user would paste them, with helm and kubectl aimed at one cluster.
// Its folder has the checkout's config/, and in released.tgz the chart as it was at version 0.1.0.
type shell struct {
	t       *testing.T
	cluster *controlplane.Cluster
	folder  string
}

func newShell(t *testing.T, cluster *controlplane.Cluster) shell {
	t.Helper()
	s := shell{t, cluster, t.TempDir()}
	epilog, err := controlplane.Build(t.Context(), "./functions/epilog")
	require.NoError(t, err)
	for name, target := range map[string]string{
		"helm": tool(t, "helm"), "kubectl": tool(t, "kubectl"), "epilog": epilog, "config": configDir, "released.tgz": releasedChart,
	} {
		require.NoError(t, os.Symlink(target, filepath.Join(s.folder, name)))
	}
	return s
}

func (s shell) try(commands string) (string, error) {
	s.t.Helper()
	stdout, err := run(s.t, "env", "KUBECONFIG="+s.cluster.Kubeconfig, "PATH="+s.folder+":"+os.Getenv("PATH"),
		"bash", "-e", "-o", "pipefail", "-c", "cd \"$0\"\n"+commands, s.folder)
	return string(stdout), err
}

func (s shell) run(commands string) string {
	s.t.Helper()
	stdout, err := s.try(commands)
	require.NoError(s.t, err, commands)
	return stdout
}

// installed returns the objects of the release in a namespace.
func (s shell) installed(namespace string) manifests {
	s.t.Helper()
	return parse(s.t, []byte(s.run("helm get manifest epilog -n "+namespace)))
}
