// Package node stands in for all that a cluster runs on a node: the scheduler, the kubelet,
// kube-proxy, DNS and Knative's ingress. It runs each container as a plain process.
//
// It must run in the namespaces that test/knative/cluster.sh makes. It cleans up no file or
// mount, because they all go when those namespaces do.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Name is the Node's name. Pods that name another node are left alone.
const Name = "stand-in"

// Config says where a node finds programs and keeps files.
type Config struct {
	API *rest.Config
	// Programs maps the names of images that are in no registry to the programs that they would hold.
	Programs map[string]string
	// Dir is for containers' files and volumes.
	Dir string
	// LogDir is for containers' logs, which outlast their pods, and for the deliveries.
	LogDir string
	Log    *slog.Logger
}

type node struct {
	Config
	client   kubernetes.Interface
	services corelisters.ServiceLister
	slices   discoverylisters.EndpointSliceLister

	sandboxes atomic.Uint32
	pulling   sync.Mutex
	// Only the pod informer's goroutine uses workers.
	workers map[types.UID]*worker
}

// Start registers the Node and serves it until the process ends.
func Start(ctx context.Context, config Config) error {
	client, err := kubernetes.NewForConfig(config.API)
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	services, pods := factory.Core().V1().Services(), factory.Core().V1().Pods()
	n := &node{
		Config: config, client: client, workers: map[types.UID]*worker{},
		services: services.Lister(), slices: factory.Discovery().V1().EndpointSlices().Lister(),
	}
	if err := errors.Join(n.register(ctx), n.serveDNS(), n.serveLogs(), n.serveIngress(ctx)); err != nil {
		return fmt.Errorf("start the node: %w", err)
	}

	proxy := newServiceProxy(n)
	_, serviceErr := services.Informer().AddEventHandler(onChange(proxy.open, proxy.close))
	_, podErr := pods.Informer().AddEventHandler(onChange(func(pod *corev1.Pod) { n.podChanged(ctx, pod) }, n.podRemoved))
	factory.Start(ctx.Done())
	return errors.Join(serviceErr, podErr)
}

func (n *node) register(ctx context.Context) error {
	_, err := n.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: Name},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeIP}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: kubeletPort}},
			Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	return err
}

func (n *node) podChanged(ctx context.Context, pod *corev1.Pod) {
	if isSchedulable(pod) {
		go n.bind(ctx, pod)
	}
	if pod.Spec.NodeName != Name {
		return
	}
	w, known := n.workers[pod.UID]
	if !known {
		w = newWorker(ctx, n, pod)
		n.workers[pod.UID] = w
		go w.run(ctx)
	}
	if grace := pod.DeletionGracePeriodSeconds; grace != nil {
		w.terminate(seconds(*grace))
	}
}

func (n *node) podRemoved(pod *corev1.Pod) {
	if w, known := n.workers[pod.UID]; known {
		w.terminate(0)
		delete(n.workers, pod.UID)
	}
}

func isSchedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && len(pod.Spec.SchedulingGates) == 0 && pod.DeletionTimestamp == nil
}

func (n *node) bind(ctx context.Context, pod *corev1.Pod) {
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: Name},
	}
	n.persist(ctx, "bind "+pod.Name, func() error {
		return n.client.CoreV1().Pods(pod.Namespace).Bind(ctx, binding, metav1.CreateOptions{})
	})
}

// onChange adapts two typed functions to an informer.
func onChange[T any](changed, removed func(T)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(object.(T)) },
		UpdateFunc: func(_, object any) { changed(object.(T)) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			removed(object.(T))
		},
	}
}
