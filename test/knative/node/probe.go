package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	probeInterval = 100 * time.Millisecond
	probeTimeout  = 5 * time.Second
)

// Like a kubelet, the node does not check the certificate of a pod that it probes.
var probeClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

// awaitReady reports whether the readiness probe passed before ctx ended. A container
// then stays ready for as long as it runs, so a starved machine takes none out of service.
func (w *worker) awaitReady(ctx context.Context, container *corev1.Container) bool {
	probe := container.ReadinessProbe
	if probe == nil || probe.HTTPGet == nil {
		return true
	}
	for sleep(ctx, probeInterval) {
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		err := w.get(attempt, container, probe.HTTPGet)
		cancel()
		if err == nil {
			return true
		}
	}
	return false
}

// preStop runs the hook with which Knative keeps a container up until its requests have drained.
func (w *worker) preStop(container *corev1.Container) {
	if hooks := container.Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.HTTPGet != nil {
		_ = w.get(w.alive, container, hooks.PreStop.HTTPGet) // The container is stopped whatever the answer.
	}
}

func (w *worker) get(ctx context.Context, container *corev1.Container, action *corev1.HTTPGetAction) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, actionURL(w.sandbox.ip, container, action), nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "kube-probe/1.34")
	for _, header := range action.HTTPHeaders {
		request.Header.Set(header.Name, header.Value)
	}
	response, err := probeClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("get %s: %s", request.URL, response.Status)
	}
	return nil
}

func actionURL(podIP string, container *corev1.Container, action *corev1.HTTPGetAction) string {
	port := action.Port.String()
	for _, named := range container.Ports {
		if named.Name == port {
			port = strconv.Itoa(int(named.ContainerPort))
		}
	}
	scheme := strings.ToLower(string(cmp.Or(action.Scheme, corev1.URISchemeHTTP)))
	return scheme + "://" + net.JoinHostPort(podIP, port) + "/" + strings.TrimPrefix(action.Path, "/")
}
