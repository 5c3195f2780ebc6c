package node

import (
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

const dialTimeout = 5 * time.Second

// serviceProxy listens on each cluster IP and port, and copies bytes to and from a ready endpoint.
// Only the Service informer's goroutine calls its methods.
type serviceProxy struct {
	*node
	listeners map[string]net.Listener // by address
}

func newServiceProxy(n *node) serviceProxy {
	return serviceProxy{node: n, listeners: map[string]net.Listener{}}
}

func (p serviceProxy) open(service *corev1.Service) {
	if net.ParseIP(service.Spec.ClusterIP) == nil || service.Spec.ClusterIP == APIServerIP {
		return
	}
	for _, port := range service.Spec.Ports {
		address := hostPort(service.Spec.ClusterIP, port.Port)
		if p.listeners[address] != nil {
			continue
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			p.Log.Error("cannot serve a Service", "service", service.Name, "error", err)
			continue
		}
		p.listeners[address] = listener
		go p.accept(listener, service, port.Name)
	}
}

func (p serviceProxy) close(service *corev1.Service) {
	for _, port := range service.Spec.Ports {
		address := hostPort(service.Spec.ClusterIP, port.Port)
		if listener := p.listeners[address]; listener != nil {
			_ = listener.Close()
			delete(p.listeners, address)
		}
	}
}

func (n *node) accept(listener net.Listener, service *corev1.Service, portName string) {
	ofService := labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: service.Name})
	for {
		client, err := listener.Accept()
		if err != nil {
			return // The Service has gone.
		}
		slices, _ := n.slices.EndpointSlices(service.Namespace).List(ofService) // A cache does not fail.
		go forward(client, readyEndpoints(slices, portName))
	}
}

// readyEndpoints matches ports by name, as kube-proxy does. Knative relies on that to put its activator behind a Service.
func readyEndpoints(slices []*discoveryv1.EndpointSlice, portName string) (addresses []string) {
	for _, slice := range slices {
		for _, port := range slice.Ports {
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(port.Name, "") == portName && ptr.Deref(endpoint.Conditions.Ready, true) {
					addresses = append(addresses, hostPort(endpoint.Addresses[0], *port.Port))
				}
			}
		}
	}
	return addresses
}

// forward hangs up on the client when there is no endpoint, and as soon as either side does.
func forward(client net.Conn, endpoints []string) {
	defer client.Close()
	if len(endpoints) == 0 {
		return
	}
	server, err := net.DialTimeout("tcp", endpoints[rand.IntN(len(endpoints))], dialTimeout)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

func hostPort(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }
