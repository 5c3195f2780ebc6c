package controlplane

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

const installScript = "test/tools/install.sh"

// Root returns the root of the checkout. It panics if there is none to be found.
func Root() string {
	return root()
}

var root = sync.OnceValue(func() string {
	_, start, _, _ := runtime.Caller(0)
	if !filepath.IsAbs(start) { // Built with -trimpath.
		start, _ = os.Getwd()
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, installScript)); err == nil {
			return dir
		}
	}
	panic("controlplane: no " + installScript + " above " + start + "; run from a checkout")
})

// Tool returns the path of a program such as "kubectl" or "helm", installing it
// if need be. The error wraps [os.ErrNotExist] if the source in use lacks it.
func Tool(ctx context.Context, name string) (path string, err error) {
	bundle := name
	switch name {
	case "etcd", "kube-apiserver", "kube-controller-manager", "kubectl":
		bundle = "control-plane"
	}

	var output bytes.Buffer
	install := command(ctx, "bash", installScript, bundle)
	install.Stderr = io.MultiWriter(os.Stderr, &output) // A first run takes minutes; show why.
	if err := install.Run(); err != nil {
		return "", fmt.Errorf("install %s: %w: %s", name, err, lastLines(output.String(), 10))
	}

	path = filepath.Join(Root(), ".tools", "bin", name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("find %s: %w", name, err)
	}
	return path, nil
}

var builds = struct {
	sync.Mutex
	done map[string]bool
}{done: map[string]bool{}}

// Build compiles a main package of this module, such as "./functions/epilog",
// once per process, and returns the program's path. Other processes may be
// building or running the same program meanwhile.
func Build(ctx context.Context, pkg string) (path string, err error) {
	// Mirroring the package's path keeps programs of the same name apart.
	path = filepath.Join(Root(), ".tools", "build", filepath.Clean("/"+pkg))

	builds.Lock()
	defer builds.Unlock()
	if builds.done[path] {
		return path, nil
	}

	staged := path + "." + rand.Text()
	defer func() { _ = os.Remove(staged) }()
	build := command(ctx, "go", "build", "-tags", "grpcnotrace", "-o", staged, pkg)
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w: %s", pkg, err, strings.TrimSpace(string(output)))
	}
	if err := os.Rename(staged, path); err != nil {
		return "", fmt.Errorf("build %s: %w", pkg, err)
	}
	builds.done[path] = true
	return path, nil
}

// command prepares a command that runs in the root of the checkout.
func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...) //nolint:gosec // Only the checkout's own tooling is run.
	cmd.Dir = Root()
	cmd.WaitDelay = time.Second // Its children may hold the pipes after it is cancelled.
	return cmd
}
