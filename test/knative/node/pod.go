package node

import (
	"context"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A worker takes one pod from its binding to its removal.
type worker struct {
	*node
	pod     *corev1.Pod
	dir     string
	sandbox sandbox

	// running ends when the pod is deleted, and alive when its grace period is over too.
	running, alive context.Context
	stop, kill     context.CancelFunc

	mu         sync.Mutex
	containers []corev1.ContainerStatus
}

func newWorker(ctx context.Context, n *node, pod *corev1.Pod) *worker {
	w := &worker{
		node: n, pod: pod.DeepCopy(), dir: filepath.Join(n.Dir, "pods", string(pod.UID)),
		sandbox: sandboxNumber(n.sandboxes.Add(1)), containers: waitingContainers(pod),
	}
	w.pod.Status.PodIP, w.pod.Status.HostIP = w.sandbox.ip, nodeIP
	w.alive, w.kill = context.WithCancel(ctx)
	w.running, w.stop = context.WithCancel(w.alive)
	return w
}

// terminate may be called again with a shorter grace period.
func (w *worker) terminate(grace time.Duration) {
	w.stop()
	time.AfterFunc(grace, w.kill)
}

func (w *worker) run(ctx context.Context) {
	if w.hasProgram(w.pod.Spec.Containers[0].Image) {
		w.runContainers()
	} else {
		w.simulate()
	}
	<-w.running.Done()

	w.reportEnd(ctx)
	now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(w.pod.UID))}
	w.persist(ctx, "remove "+w.pod.Name, func() error {
		return w.client.CoreV1().Pods(w.pod.Namespace).Delete(ctx, w.pod.Name, now)
	})
}

func (w *worker) runContainers() {
	if !w.retry(w.running, "mount the volumes of "+w.pod.Name, w.writeVolumes) {
		return
	}
	if err := w.sandbox.create(); err != nil {
		w.Log.Error("cannot make a sandbox", "pod", w.pod.Name, "error", err)
		return
	}
	go w.refreshSecrets()

	var containers sync.WaitGroup
	for i := range w.pod.Spec.Containers {
		containers.Go(func() { w.keepRunning(i) })
	}
	containers.Wait()
	if err := w.sandbox.remove(); err != nil {
		w.Log.Error("cannot remove a sandbox", "pod", w.pod.Name, "error", err)
	}
}

// simulate plays a user's pod, which needs no process. It runs until it is deleted, unless its command is "sleep SECONDS".
func (w *worker) simulate() {
	for i := range w.containers {
		w.report(i, func(status *corev1.ContainerStatus) { markRunning(status, 0); status.Ready = true })
	}
	lifetime, ends := sleepTime(w.pod.Spec.Containers[0].Command)
	if ends && sleep(w.running, lifetime) {
		for i := range w.containers {
			w.report(i, markSucceeded)
		}
	}
}

func sleepTime(command []string) (lifetime time.Duration, ends bool) {
	argument, sleeps := strings.CutPrefix(strings.Join(command, " "), "sleep ")
	count, err := strconv.ParseInt(argument, 10, 64)
	return seconds(count), sleeps && err == nil
}
