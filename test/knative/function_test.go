//go:build knative

package knative

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/controlplane"
)

const functionPort = "8080"

// function is one Knative Service. Where Serving would put its own proxy stands one
// that notes each delivery, and can keep an event from the process.
type function struct {
	*pod

	inFlight   sync.RWMutex // held for reading by each request
	mu         sync.Mutex
	gate       gate
	deliveries []delivery
}

// delivery is one attempt by the Broker to hand an event over.
type delivery struct {
	id, eventType string
	// name is that of the object that the event is about.
	name string
}

// A gate returns the status with which to answer in the function's stead, or pass.
type gate func(delivery) int

const (
	pass = 0
	lose = http.StatusAccepted
)

// withoutPings is the gate that a function starts with, so that no sweep does an object event's work.
func withoutPings(d delivery) int {
	if d.eventType == event.PingType {
		return lose
	}
	return pass
}

// serve does Knative Serving's part: it runs the Service's container and publishes an address.
func (c *cluster) serve(t *testing.T, service *unstructured.Unstructured) *function {
	spec := as[struct {
		Spec struct {
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}](t, service).Spec.Template.Spec
	name, _, _ := strings.Cut(path.Base(spec.Containers[0].Image), ":")
	program, err := controlplane.Build(t.Context(), "./functions/"+name)
	require.NoError(t, err)

	f := &function{gate: withoutPings, pod: &pod{ObjectKey: client.ObjectKeyFromObject(service), spec: spec, program: program, host: c.addHost(t)}}
	c.runFunction(t, f)

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", bridgeIP+":0")
	require.NoError(t, err)
	front := &http.Server{Handler: f}
	go front.Serve(listener) //nolint:errcheck // It ends when it is shut down.
	t.Cleanup(func() {
		assert.NoError(t, front.Shutdown(context.Background()))
		assert.NotRegexp(t, "(?i)forbidden", f.process.Log(), "the role of %s lacks something", f.Name)
	})
	c.setStatus(t, service, fmt.Sprintf(`{"address":{"url":"http://%s"},"conditions":[{"type":"Ready","status":"True"}]}`, listener.Addr()))
	return f
}

func (c *cluster) runFunction(t *testing.T, f *function, overrides ...string) {
	c.run(t, f.pod, append(overrides, "PORT="+functionPort, "K_SERVICE="+f.Name)...)
	await(t, f.Name+" listens", func() error {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", f.address())
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

func (f *function) handler() string { return path.Base(f.program) }

func (f *function) address() string { return net.JoinHostPort(f.host.ip, functionPort) }

func (f *function) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	f.inFlight.RLock()
	defer f.inFlight.RUnlock()
	d := delivery{id: request.Header.Get("Ce-Id"), eventType: request.Header.Get("Ce-Type"), name: request.Header.Get("Ce-Name")}
	f.mu.Lock()
	f.deliveries = append(f.deliveries, d)
	status := f.gate(d)
	f.mu.Unlock()
	if status != pass {
		w.WriteHeader(status)
		return
	}
	httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: f.address()}).ServeHTTP(w, request)
}

// useGate waits for the requests in flight, then sets a gate until the end of the test.
// A gate is called for one delivery at a time.
func (f *function) useGate(t *testing.T, g gate) {
	set := func(g gate) {
		f.inFlight.Lock()
		defer f.inFlight.Unlock()
		f.gate = g
	}
	set(g)
	t.Cleanup(func() { set(withoutPings) })
}

func (f *function) received(matches func(delivery) bool) []delivery {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.deliveries), func(d delivery) bool { return !matches(d) })
}

// awaitChange waits until the function logs a change to an object, and returns the event that led to it.
func (f *function) awaitChange(t *testing.T, action handler.Action, name string) (cause delivery) {
	t.Helper()
	await(t, fmt.Sprintf("%s applies %s to %s", f.Name, action, name), func() error {
		for line := range strings.Lines(f.process.Log()) {
			var logged struct {
				Name   string         `json:"name"`
				Action handler.Action `json:"action"`
				State  handler.State  `json:"state"`
				Event  string         `json:"event"`
			}
			if json.Unmarshal([]byte(line), &logged) != nil || logged.Name != name || logged.Action != action || logged.State != handler.Applied {
				continue
			}
			attempts := f.received(func(d delivery) bool { return d.id == logged.Event })
			if len(attempts) == 0 {
				return fmt.Errorf("its event %q was never delivered", logged.Event)
			}
			cause = attempts[0]
			return nil
		}
		return fmt.Errorf("not in the log of %s", f.Name)
	})
	return cause
}
