package client

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAShellBlockHoldsCommands(t *testing.T) {
	const manual = "helm install is the way.\n```sh\nmake images\nhelm install a   # why\nhelm install b\n```\nhelm uninstall removes it.\n"

	command, err := findCommand(manual, "helm install")
	require.NoError(t, err)
	assert.Equal(t, "helm install a", command)

	_, err = findCommand(manual, "helm uninstall")
	assert.ErrorContains(t, err, `starts with "helm uninstall"`)
}

func TestAHalfWrittenLineIsLeftForLater(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(path, []byte("1\n2\n3\n4"), 0o600))

	got, err := readLines(path, func(n int) bool { return n > 1 })

	require.NoError(t, err)
	assert.Equal(t, []int{2, 3}, got)
}

func TestConnectRefusesAnyOtherCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "kubeconfig"))

	_, err := Connect()

	assert.ErrorContains(t, err, "cluster.sh")
}
