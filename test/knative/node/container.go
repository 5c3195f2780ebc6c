package node

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	corev1 "k8s.io/api/core/v1"
)

// keepRunning starts one of the pod's containers, and starts it again whenever it ends, until the pod is deleted.
func (w *worker) keepRunning(index int) {
	container := &w.pod.Spec.Containers[index]
	for {
		var cmd *exec.Cmd
		started := w.retry(w.running, "start "+container.Name+" in "+w.pod.Name, func() (err error) {
			cmd, err = w.start(container)
			return err
		})
		if !started {
			return
		}
		w.supervise(index, cmd)
		if w.running.Err() != nil {
			return
		}
		w.Log.Warn("a container ended", "pod", w.pod.Name, "container", container.Name, "state", cmd.ProcessState)
		w.report(index, func(status *corev1.ContainerStatus) { markCrashed(status, cmd.ProcessState.ExitCode()) })
		sleep(w.running, retryInterval)
	}
}

// supervise returns when the process has ended. Meanwhile it reports readiness and passes a deletion on.
func (w *worker) supervise(index int, cmd *exec.Cmd) {
	container := &w.pod.Spec.Containers[index]
	// A signal fails only if the process has ended, which is all that it asks for.
	defer context.AfterFunc(w.alive, func() { _ = cmd.Process.Kill() })()
	defer context.AfterFunc(w.running, func() {
		w.preStop(container)
		_ = cmd.Process.Signal(syscall.SIGTERM)
	})()

	lives, ended := context.WithCancel(w.running)
	var probing sync.WaitGroup
	probing.Go(func() {
		w.report(index, func(status *corev1.ContainerStatus) { markRunning(status, cmd.Process.Pid) })
		if w.awaitReady(lives, container) {
			w.report(index, func(status *corev1.ContainerStatus) { status.Ready = true })
		}
	})
	_ = cmd.Wait() // The outcome is kept in cmd.ProcessState.
	ended()
	probing.Wait()
}

func (w *worker) start(container *corev1.Container) (*exec.Cmd, error) {
	image, err := w.pull(container.Image)
	if err != nil {
		return nil, err
	}
	variables, err := environment(w.pod, container, w.readData)
	if err != nil {
		return nil, err
	}
	argv := slices.Concat(image.Entrypoint, container.Args)
	if len(container.Command) > 0 {
		argv = slices.Concat(container.Command, container.Args)
	}
	root := filepath.Join(w.dir, "roots", container.Name)
	fstab, err := w.prepareRoot(root, container, mount{source: image.program, target: argv[0]})
	if err != nil {
		return nil, err
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(LogFile(w.LogDir, w.pod.Namespace, w.pod.Name, container.Name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	// Each program execs the next, so signals reach the container's own.
	cmd := command(slices.Concat(
		w.sandbox.enter(),
		[]string{"unshare", "--mount", "sh", "-c", `mount --all --fstab "$0" && exec "$@"`, fstab},
		[]string{"env", "--ignore-environment"}, image.Env, variables,
		[]string{unshare, "--user", "--map-user=" + User, "--map-group=" + User, "--root=" + root},
		argv,
	))
	cmd.Stdout, cmd.Stderr = log, log
	return cmd, cmd.Start()
}
