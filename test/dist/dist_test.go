// Package dist tests the release archives the way that someone who downloads one would use it.
package dist

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/stage"
)

const version = "v9.8.7-test"

func TestTheArchiveWorksOutsideTheCheckout(t *testing.T) {
	downloads, home := filepath.Join(t.TempDir(), "my downloads"), t.TempDir()
	// With -trimpath every dependency would be compiled again, which takes minutes.
	flags := strings.TrimSpace(run(t, home, "go", "env", "GOFLAGS")) + " -trimpath=false"
	run(t, controlplane.Root(), "make", "dist", "DIST="+downloads, "VERSION="+version, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "GOFLAGS="+flags)

	name := fmt.Sprintf("epilog_%s_%s_%s.tar.gz", version, runtime.GOOS, runtime.GOARCH)
	archive := filepath.Join(downloads, name)
	checksums := read(t, filepath.Join(downloads, "epilog_"+version+"_checksums.txt"))
	assert.Equal(t, fmt.Sprintf("%x  %s\n", sha256.Sum256(read(t, archive)), name), string(checksums))

	assert.ElementsMatch(t, []string{"epilog", "kubectl-epilog", "LICENSE", "README.md"}, strings.Fields(run(t, home, "tar", "-tzf", archive)))
	run(t, home, "tar", "-xzf", archive)
	build, err := buildinfo.ReadFile(filepath.Join(home, "epilog"))
	require.NoError(t, err)
	assert.Subset(t, build.Settings, []debug.BuildSetting{{Key: "CGO_ENABLED", Value: "0"}, {Key: "-tags", Value: "grpcnotrace"}})

	unpacked := func(args ...string) string {
		return run(t, home, "env", append([]string{"-i", "HOME=" + home}, args...)...)
	}
	assert.Equal(t, "epilog version "+version+"\n", unpacked("./epilog", "--version"))
	assert.Equal(t, "kubectl epilog version "+version+"\n", unpacked("./kubectl-epilog", "--version"))

	cluster, err := controlplane.Start(t.Context(), controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Stop()) })
	namespace, err := stage.New(t.Context(), cluster.Client, fixture.Namespace)
	require.NoError(t, err)
	finished, running := fixture.Workload("finished").Reserved().Finished("Succeeded"), fixture.Workload("running").Reserved()
	require.NoError(t, namespace.Create(t.Context(), finished, running))

	assert.Contains(t, unpacked("./epilog", "sweep", "--kubeconfig", cluster.Kubeconfig, "-A", "--retention", "0s", "--apply"), "1 applied")
	_, err = namespace.Get(t.Context(), finished)
	assert.True(t, apierrors.IsNotFound(err), "the finished Workload is gone: %v", err)
	_, err = namespace.Get(t.Context(), running)
	assert.NoError(t, err)
}

func TestAMistakeLeavesNoArchive(t *testing.T) {
	for setting, says := range map[string]string{
		"VERSION=":           "is not a version",
		"VERSION=release/1":  "is not a version",
		"PLATFORMS=":         "at least one platform",
		"PLATFORMS=linux/z8": "unsupported GOOS/GOARCH",
	} {
		t.Run(setting, func(t *testing.T) {
			folder := filepath.Join(t.TempDir(), "dist")
			output, err := exec.CommandContext(t.Context(), "make", "-C", controlplane.Root(), "dist", "DIST="+folder, "VERSION="+version, setting).CombinedOutput()
			require.Error(t, err)
			assert.Contains(t, string(output), says)
			assert.NoDirExists(t, folder)
		})
	}
}

// run requires success, and returns stdout.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, stdout, &stderr)
	return string(stdout)
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}
