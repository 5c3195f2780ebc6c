package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// User is the user and group as which every container runs.
const User = "65532"

// A mount puts a file or folder of the node's at a path in a container.
type mount struct{ source, target string }

// prepareRoot makes the folder that a container has for its root, and returns the path of the table of its mounts.
func (w *worker) prepareRoot(root string, container *corev1.Container, program mount) (fstab string, err error) {
	mounts := []mount{program, {"/dev/null", "/dev/null"}, {"/proc", "/proc"}}
	for _, m := range container.VolumeMounts {
		mounts = append(mounts, mount{filepath.Join(w.volumeDir(m.Name), m.SubPath), m.MountPath})
	}
	for _, m := range mounts {
		if err := makeMountPoint(m.source, filepath.Join(root, m.target)); err != nil {
			return "", err
		}
	}
	readOnly := container.SecurityContext != nil && ptr.Deref(container.SecurityContext.ReadOnlyRootFilesystem, false)
	fstab = root + ".fstab"
	return fstab, errors.Join(
		writeFile(fstab, mountTable(root, readOnly, mounts)),
		writeFile(filepath.Join(root, "etc/hosts"), "127.0.0.1 localhost\n"),
		writeFile(filepath.Join(root, "etc/resolv.conf"), resolvConf(w.pod.Namespace)),
	)
}

func mountTable(root string, readOnly bool, mounts []mount) string {
	var table strings.Builder
	escape := strings.NewReplacer(" ", `\040`).Replace
	if readOnly {
		fmt.Fprintf(&table, "%s %[1]s none bind,ro\n", escape(root))
	}
	for _, m := range mounts {
		fmt.Fprintf(&table, "%s %s none rbind\n", escape(m.source), escape(filepath.Join(root, m.target)))
	}
	return table.String()
}

func makeMountPoint(source, path string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return os.MkdirAll(path, 0o755)
	}
	return writeFile(path, "")
}

// writeFile also makes the folders above the file.
func writeFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o600)
}
