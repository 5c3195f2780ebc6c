package controlplane

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

const instantWorkers = 16

// InstantKubelet schedules every pod of a namespace that has no gate, and has it succeed at once.
type InstantKubelet struct {
	mu       sync.Mutex
	started  map[types.UID]bool
	runnable map[types.UID]bool
	tally    Runs
	stop     func()
}

// Runs is what a kubelet has seen.
type Runs struct {
	// Pods is how many were free to run, and Peak how many at once.
	Pods, Peak int
	// ByIndex counts them by completion index.
	ByIndex map[string]int
}

// StartInstantKubelet returns once it is watching.
func (c *Cluster) StartInstantKubelet(ctx context.Context, namespace string) (*InstantKubelet, error) {
	config := rest.CopyConfig(c.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	pods := clientset.CoreV1().Pods(namespace)
	now, err := pods.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	changes, err := watchtools.NewRetryWatcherWithContext(ctx, now.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: pods.Watch})
	if err != nil {
		cancel()
		return nil, err
	}

	var running sync.WaitGroup
	k := &InstantKubelet{started: map[types.UID]bool{}, runnable: map[types.UID]bool{}, tally: Runs{ByIndex: map[string]int{}}}
	k.stop = func() {
		cancel()
		running.Wait()
	}
	slots := make(chan struct{}, instantWorkers)
	running.Go(func() {
		for change := range changes.ResultChan() {
			if pod, isPod := change.Object.(*corev1.Pod); isPod && k.observe(change.Type, pod) {
				running.Go(func() {
					slots <- struct{}{}
					defer func() { <-slots }()
					// A pod that has been deleted since simply does not run.
					binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID}, Target: corev1.ObjectReference{Name: nodeName}}
					if pods.Bind(ctx, binding, metav1.CreateOptions{}) == nil {
						_, _ = pods.Patch(ctx, pod.Name, types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`), metav1.PatchOptions{}, "status")
					}
				})
			}
		}
	})
	return k, nil
}

// observe reports whether the pod has just become free to run.
func (k *InstantKubelet) observe(how watch.EventType, pod *corev1.Pod) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if how == watch.Deleted || len(pod.Spec.SchedulingGates) > 0 || pod.Status.Phase != corev1.PodPending {
		delete(k.runnable, pod.UID)
		return false
	}
	if k.started[pod.UID] {
		return false
	}
	k.started[pod.UID], k.runnable[pod.UID] = true, true
	k.tally.Pods, k.tally.Peak = k.tally.Pods+1, max(k.tally.Peak, len(k.runnable))
	k.tally.ByIndex[pod.Annotations["batch.kubernetes.io/job-completion-index"]]++
	return true
}

// Started returns how many pods have been free to run so far.
func (k *InstantKubelet) Started() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.tally.Pods
}

// Stop returns all that it saw.
func (k *InstantKubelet) Stop() Runs {
	k.stop()
	return k.tally
}
