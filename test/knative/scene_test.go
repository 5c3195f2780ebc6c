//go:build knative

package knative

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/knative/client"
	"github.com/epilog-k8s/epilog/test/knative/node"
	"github.com/epilog-k8s/epilog/test/stage"
)

const (
	team   = fixture.Namespace
	triage = event.Triage
)

// A scene is one scenario's view of the cluster. Its methods fail the test instead of returning errors.
type scene struct {
	*testing.T
	client.Cluster
	ctx   context.Context
	stage *stage.Stage
}

func newScene(t *testing.T, cluster client.Cluster) *scene {
	// The test's own context ends before its clean-up, which needs one too.
	return &scene{T: t, Cluster: cluster, ctx: context.WithoutCancel(t.Context()), stage: &stage.Stage{Client: cluster.Client, Namespace: team}}
}

func (s *scene) check(err error) {
	s.Helper()
	require.NoError(s, err)
}

func (s *scene) await(what string, check func() error) {
	s.Helper()
	s.check(client.Await(s.ctx, what, check))
}

func (s *scene) shell(script string) string {
	s.Helper()
	output, err := client.Shell(s.ctx, script)
	s.check(err)
	return output
}

func (s *scene) documented(start string) string {
	s.Helper()
	output, err := client.RunDocumented(s.ctx, start)
	s.check(err)
	return output
}

// measured logs a figure in a form that is easy to find.
func (s *scene) measured(format string, args ...any) {
	s.Helper()
	s.Logf("measured: "+format, args...)
}

// unique lets a scenario run again on a cluster that is kept.
func unique(name string) string { return name + "-" + rand.String(5) }

func expired(name string) *fixture.WorkloadBuilder {
	return fixture.Workload(name).FinishedAt("Succeeded", time.Now().Add(-30*24*time.Hour))
}

func (s *scene) create(objects ...fixture.Builder) {
	s.Helper()
	s.check(s.stage.Create(s.ctx, objects...))
}

func (s *scene) deliveries(since time.Time, matches func(node.Delivery) bool) []node.Delivery {
	s.Helper()
	all, err := client.Deliveries(since)
	s.check(err)
	return slices.DeleteFunc(all, func(d node.Delivery) bool { return !matches(d) })
}

func toHandlers(d node.Delivery) bool { return d.Service != triage && d.Service != "recorder" }

func (s *scene) awaitDelivery(what string, since time.Time, matches func(node.Delivery) bool) (first node.Delivery) {
	s.Helper()
	s.await(what, func() error {
		found := s.deliveries(since, matches)
		if len(found) == 0 {
			return errors.New("there is no such delivery")
		}
		first = found[0]
		return nil
	})
	return first
}

// requests leaves out the sources', which only watch.
func (s *scene) requests(since time.Time) []client.Request {
	s.Helper()
	all, err := client.Requests(since)
	s.check(err)
	return slices.DeleteFunc(all, func(r client.Request) bool { return strings.HasPrefix(r.Account(), "source-") })
}

// awaitWrite returns the request with which a handler changed an object, which shows that nobody else did.
func (s *scene) awaitWrite(since time.Time, handler, verb string, object fixture.Builder) (write client.Request) {
	s.Helper()
	name := object.API().GetName()
	s.await(fmt.Sprintf("%s has sent a %s for %s", handler, verb, name), func() error {
		for _, write = range s.requests(since) {
			if write.Account() == handler && write.Verb == verb && write.ObjectRef.Name == name && write.Response.Code == http.StatusOK {
				return nil
			}
		}
		return errors.New("the audit log has none that succeeded")
	})
	return write
}

func (s *scene) log(function string) string {
	s.Helper()
	log, err := client.Log(function)
	s.check(err)
	return log
}

func (s *scene) awaitLog(function string, parts ...string) {
	s.Helper()
	s.await(fmt.Sprintf("%s logs %q", function, parts), func() error {
		for line := range strings.Lines(s.log(function)) {
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
				return nil
			}
		}
		return errors.New("no line has all of that")
	})
}

// brokerURL is where the PingSource sends, by an address that needs no cluster DNS.
func (s *scene) brokerURL() string {
	s.Helper()
	sources, err := s.List(s.ctx, client.PingSources)
	s.check(err)
	sink, err := url.Parse(sources[0].Status.SinkURI)
	s.check(err)
	ingress, err := s.Clientset.CoreV1().Services("knative-eventing").Get(s.ctx, "broker-ingress", metav1.GetOptions{})
	s.check(err)
	return "http://" + ingress.Spec.ClusterIP + sink.Path
}

// ping sends the Broker what the PingSource would, and waits until it has been dealt with.
func (s *scene) ping() (id string) {
	s.Helper()
	ping := event.New(event.PingType, "test", time.Now())
	sender, err := event.NewSender(s.brokerURL(), http.DefaultTransport)
	s.check(err)
	s.check(sender.Send(s.ctx, &ping))
	s.awaitDelivery("the ping is answered", ping.Time(), func(d node.Delivery) bool { return d.ID == ping.ID() && d.Status/100 == 2 })
	return ping.ID()
}
