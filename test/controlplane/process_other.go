//go:build !linux

package controlplane

import "syscall"

// childAttributes leaves a child in its parent's process group. With no signal
// on the parent's death, that at least lets a Ctrl-C reach it.
func childAttributes() *syscall.SysProcAttr {
	return nil
}
