package stored

import (
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

// widen lets a pipe's writer run ahead. With the usual 64 KiB the two processes mostly wait for each other.
func widen(in io.Reader) {
	file, ok := in.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := file.SyscallConn(); err == nil {
		// What is no pipe refuses, and is read all the same.
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, stdinBuffer) })
	}
}
