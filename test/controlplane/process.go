package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// Process is a program that a cluster started.
type Process struct {
	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
}

func startProcess(logDir, path string, args []string) (*Process, error) {
	log, err := os.CreateTemp(logDir, filepath.Base(path)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // The child has its own descriptor.

	cmd := exec.Command(path, args...) //nolint:gosec // The path comes from a test.
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = childAttributes()
	process := &Process{cmd: cmd, logFile: log.Name(), exited: make(chan struct{})}

	started := make(chan error)
	go func() {
		// To Linux, the parent whose death kills the child is the forking thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(process.exited)

		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The outcome is kept in cmd.ProcessState.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return process, nil
}

// Stop kills the process and waits until it is gone. Whatever it registered with
// the API server stays, as after a crash. Calling it again is harmless.
func (p *Process) Stop() error {
	if err := p.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("stop %s: %w", filepath.Base(p.cmd.Path), err)
	}
	<-p.exited
	return nil
}

// PID returns the process ID.
func (p *Process) PID() int {
	return p.cmd.Process.Pid
}

// Log returns all that the process has written. It is kept until the cluster stops.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logFile)
	if err != nil {
		return fmt.Sprintf("no log: %v", err)
	}
	return string(log)
}

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// await waits for a check to pass, but not beyond the death of the process.
func (p *Process) await(ctx context.Context, ready check) error {
	whileAlive, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.exited:
			cancel(fmt.Errorf("process ended with %s", p.cmd.ProcessState))
		case <-whileAlive.Done():
		}
	}()

	err := eventually(whileAlive, ready)
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	return fmt.Errorf("%w; its log ends:\n%s", err, lastLines(p.Log(), 20))
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
