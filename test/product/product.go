// Package product runs the real epilog binary for tests, the way that a user would.
package product

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// How long to wait for what should happen at once, on a machine that may be overloaded, and how often to look.
const (
	Patience = 2 * time.Minute
	Poll     = 50 * time.Millisecond
)

// Process is one run of epilog.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// Start runs epilog with an empty home and no variables, so that it finds no
// cluster but the one in its arguments. When the test ends the process is
// killed, and the test fails if it ever printed [fixture.Secret].
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return start(t, "epilog", nil, args)
}

// StartWith is Start with some variables.
func StartWith(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return start(t, "epilog", env, args)
}

// Answering is Start for a command that asks a question.
func Answering(t testing.TB, answer string, args ...string) *Process {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), built(t, "epilog"), args...)
	cmd.Stdin = strings.NewReader(answer)
	return launch(t, cmd, nil)
}

// Paste gives a command line to a shell that has nothing on its path but the real kubectl
// and epilog, which is also installed as a plugin. It requires success.
func Paste(t testing.TB, kubeconfig, line string) *Process {
	t.Helper()
	kubectl, err := controlplane.Tool(t.Context(), "kubectl")
	require.NoError(t, err)
	bin, epilog := t.TempDir(), built(t, "epilog")
	for name, target := range map[string]string{"kubectl": kubectl, "epilog": epilog, "kubectl-epilog": epilog} {
		require.NoError(t, os.Symlink(target, filepath.Join(bin, name)))
	}
	p := launch(t, exec.CommandContext(t.Context(), "/bin/sh", "-c", line), []string{"PATH=" + bin, "KUBECONFIG=" + kubeconfig})
	require.Zero(t, p.Wait(), "exit status of %s", line)
	return p
}

func start(t testing.TB, program string, env, args []string) *Process {
	t.Helper()
	return launch(t, exec.CommandContext(t.Context(), built(t, program), args...), env)
}

func built(t testing.TB, program string) (path string) {
	t.Helper()
	path, err := controlplane.Build(context.WithoutCancel(t.Context()), "./functions/"+program)
	require.NoError(t, err)
	return path
}

func launch(t testing.TB, cmd *exec.Cmd, env []string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	p.cmd.Dir = t.TempDir()
	p.cmd.Env = append([]string{"HOME=" + p.cmd.Dir}, env...)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	require.NoError(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // The outcome is kept in cmd.ProcessState.
	}()

	t.Cleanup(func() {
		<-p.exited
		if strings.Contains(p.Stdout()+p.Stderr(), fixture.Secret) {
			t.Error("epilog printed a secret from a pod spec")
		}
		if t.Failed() {
			t.Logf("%s\nstdout:\n%.8000s\nstderr:\n%.8000s", cmd, p.Stdout(), p.Stderr())
		}
	})
	return p
}

// Run is Start, and returns once the process has ended.
func Run(t testing.TB, args ...string) *Process {
	t.Helper()
	p := Start(t, args...)
	p.Wait()
	return p
}

// Wait returns the exit status once the process has ended.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		require.FailNow(p.t, "epilog did not end")
	}
	return p.cmd.ProcessState.ExitCode()
}

// Terminate sends SIGTERM.
func (p *Process) Terminate() {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
}

// Kill sends SIGKILL, and returns once the process has ended.
func (p *Process) Kill() {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Kill())
	p.Wait()
}

// Stop sends SIGTERM, and requires a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.Terminate()
	require.Zero(p.t, p.Wait(), "exit status after SIGTERM")
}

// Stdout returns the whole lines printed so far.
func (p *Process) Stdout() string { return p.stdout.lines() }

// Stderr returns the whole lines logged so far.
func (p *Process) Stderr() string { return p.stderr.lines() }

// Findings returns what a process that was given -o json has reported so far.
func (p *Process) Findings() []handler.Finding {
	p.t.Helper()
	var findings []handler.Finding
	for line := range strings.Lines(p.Stdout()) {
		var finding handler.Finding
		require.NoError(p.t, json.Unmarshal([]byte(line), &finding), "stdout has %q", line)
		findings = append(findings, finding)
	}
	return findings
}

// Await waits for something that the process should bring about, but not beyond its end.
func (p *Process) Await(what string, happened func() bool) {
	p.t.Helper()
	for deadline := time.After(Patience); !happened(); {
		select {
		case <-time.After(Poll):
		case <-p.exited:
			require.True(p.t, happened(), "epilog ended before %s", what)
		case <-deadline:
			require.FailNow(p.t, "gave up waiting until "+what)
		}
	}
}

// AwaitLog waits until stderr contains the text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	p.Await("it logged "+text, func() bool { return strings.Contains(p.Stderr(), text) })
}

// output is a stream that can be read while it is written.
type output struct {
	mu   sync.Mutex
	text []byte
}

func (o *output) Write(text []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, text...)
	return len(text), nil
}

func (o *output) lines() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.text[:bytes.LastIndexByte(o.text, '\n')+1])
}
