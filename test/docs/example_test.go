package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Go lets no other module import an internal package, so this fails if the example or its tests come to need one.
func TestTheExampleFunctionWorksInAnotherModule(t *testing.T) {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	module := t.TempDir()
	require.NoError(t, os.CopyFS(module, os.DirFS(filepath.Join(root, "examples", "function"))))
	sums, err := os.ReadFile(filepath.Join(root, "go.sum"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(module, "go.sum"), sums, 0o600))

	for _, args := range [][]string{
		{"mod", "init", "example.com/logkeeper"},
		{"mod", "edit", "-require=github.com/epilog-k8s/epilog@v0.0.0", "-replace=github.com/epilog-k8s/epilog=" + root},
		{"test", "-mod=mod", "."},
	} {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir = module
		output, err := command.CombinedOutput()
		require.NoError(t, err, "go %v: %s", args, output)
	}
}
