//go:build linux

package controlplane

import "syscall"

// childAttributes has the kernel kill a child when its parent dies. The child's
// own process group spares it a Ctrl-C, so the parent can shut down in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
