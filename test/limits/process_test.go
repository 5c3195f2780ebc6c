// Package limits gives the real binary input that is too large, too deep or too slow, through each of its doors.
package limits

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/product"
)

// runaway is the memory at which a process is killed, so that a broken guard cannot take the machine with it.
const runaway = 2048

// process is a running epilog whose memory is watched.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	exited chan struct{}
	// peakMiB is set once exited is closed.
	peakMiB int
}

func start(t *testing.T, stdin io.Reader, args ...string) *process {
	t.Helper()
	epilog, err := controlplane.Build(context.WithoutCancel(t.Context()), "./functions/epilog")
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), product.Patience)
	p := &process{t: t, cmd: exec.CommandContext(ctx, epilog, args...), exited: make(chan struct{})}
	p.cmd.Dir = t.TempDir()
	output, err := os.Create(filepath.Join(p.cmd.Dir, "output"))
	require.NoError(t, err)
	defer output.Close()
	p.cmd.Env, p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = []string{"HOME=" + p.cmd.Dir, "GOMAXPROCS=2"}, stdin, output, output
	require.NoError(t, p.cmd.Start())

	go func() {
		defer close(p.exited)
		defer cancel()
		p.watch(cancel)
	}()
	t.Cleanup(func() { <-p.exited })
	return p
}

// watch returns once the process has ended.
func (p *process) watch(kill func()) {
	ended := make(chan error)
	go func() { ended <- p.cmd.Wait() }()
	for {
		if p.peakMiB = max(p.peakMiB, residentMiB(p.cmd.Process.Pid)); p.peakMiB > runaway {
			kill()
		}
		select {
		case <-ended: // The outcome is kept in cmd.ProcessState.
			return
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// end waits for the process, checks its status and memory, and returns what it printed.
func (p *process) end(status, capMiB int) string {
	p.t.Helper()
	<-p.exited
	output, state := p.output(), p.cmd.ProcessState
	p.t.Logf("%d MiB, %s of CPU", p.peakMiB, (state.UserTime() + state.SystemTime()).Round(time.Millisecond))
	assert.Equal(p.t, status, state.ExitCode(), "exit status, after:\n%.2000s", output)
	assert.LessOrEqual(p.t, p.peakMiB, capMiB, "peak resident MiB")
	return output
}

func (p *process) output() string {
	output, err := os.ReadFile(filepath.Join(p.cmd.Dir, "output"))
	require.NoError(p.t, err)
	return string(output)
}
