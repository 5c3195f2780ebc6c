package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// shell runs command lines exactly as it prints them, in the root of the checkout.
type shell struct {
	narrator
	kubeconfig string
	programs   map[string]string // name -> path
}

// run shows a command line and its output.
func (s shell) run(ctx context.Context, line string) error {
	s.command(line)
	output, err := s.prepare(ctx, line).CombinedOutput()
	s.quote(string(output))
	if err != nil {
		return fmt.Errorf("%s: %w", line, err)
	}
	return nil
}

func (s shell) prepare(ctx context.Context, line string) *exec.Cmd {
	words := strings.Fields(line)
	cmd := exec.CommandContext(ctx, s.programs[words[0]], words[1:]...)
	cmd.Dir = controlplane.Root()
	// Nothing is inherited: an EPILOG_KUBECONFIG could aim --apply at a cluster that matters.
	cmd.Env = []string{"KUBECONFIG=" + s.kubeconfig, "HOME=" + filepath.Dir(s.kubeconfig)}
	return cmd
}

// exports returns the lines that set up a user's shell like this one.
func (s shell) exports() string {
	path := filepath.Dir(s.programs["epilog"]) + string(os.PathListSeparator) + filepath.Dir(s.programs["kubectl"])
	return fmt.Sprintf("cd %q\nexport KUBECONFIG=%q\nexport PATH=%q\n", controlplane.Root(), s.kubeconfig, path+":$PATH")
}
