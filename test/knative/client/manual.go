package client

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// ImageValues is the file that "make images" writes here. The user's own dist/images.yaml is left alone.
const ImageValues = Dir + "/dist/images.yaml"

// Documented returns the first command in docs/install.md that starts with those words.
func Documented(start string) (string, error) {
	manual, err := os.ReadFile(filepath.Join(controlplane.Root(), "docs", "install.md"))
	if err != nil {
		return "", err
	}
	return findCommand(string(manual), start)
}

func findCommand(manual, start string) (string, error) {
	inShell := false
	for line := range strings.Lines(manual) {
		if strings.HasPrefix(line, "```") {
			inShell = line == "```sh\n"
		}
		if inShell && strings.HasPrefix(line, start) {
			command, _, _ := strings.Cut(line, " #")
			return strings.TrimSpace(command), nil
		}
	}
	return "", fmt.Errorf("docs/install.md has no command that starts with %q", start)
}

// RunDocumented runs that command, with this cluster's folder in place of dist.
func RunDocumented(ctx context.Context, start string) (output string, err error) {
	command, err := Documented(start)
	if err != nil {
		return "", err
	}
	return Shell(ctx, "export DIST="+filepath.Dir(ImageValues)+"; "+strings.ReplaceAll(command, "dist/images.yaml", ImageValues))
}

// UnpackCommandLine takes epilog out of the image that "make images" has pushed, into a folder on the PATH.
func UnpackCommandLine(ctx context.Context) error {
	_, err := Shell(ctx, `crane export "$KO_DOCKER_REPO/epilog@$(sed -n 's/^ *epilog: //p' `+ImageValues+`)" - | tar -x --no-same-owner -C `+Dir)
	return err
}
