package integration

import (
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

type mode func(handler.EventType, client.Object) event.Event

func TestServeDrivesEveryHandler(t *testing.T) {
	t.Parallel()
	in := func(send mode) func(*scene, leftovers) []event.Event {
		return func(s *scene, l leftovers) []event.Event {
			return []event.Event{
				send(handler.Added, s.get(l.replacement)),
				send(handler.Updated, s.get(l.newSlice)),
				send(handler.Updated, s.get(l.expired)),
			}
		}
	}
	for name, cause := range map[string]func(*scene, leftovers) []event.Event{
		"Resource mode":  in(product.Resource),
		"Reference mode": in(product.Reference),
		"ping":           func(*scene, leftovers) []event.Event { return []event.Event{product.Ping()} },
	} {
		t.Run(name, func(t *testing.T) {
			s, l := newScene(t), newLeftovers()
			s.create(l.all()...)
			before := s.versions(l.bystanders()...)
			epilog := s.serve(apply...)

			events := cause(s, l)
			for _, e := range append(events, events...) { // Delivery is at least once.
				assert.Equal(t, product.Accepted, epilog.Post(e))
			}
			epilog.Stop()

			assert.ElementsMatch(t, work(handler.Applied), reported(epilog.Process))
			s.assertTidied(l)
			assert.Equal(t, before, s.versions(l.bystanders()...))
		})
	}
}

func TestAForgedEventChangesNothing(t *testing.T) {
	s := newScene(t)
	job, member := fixture.Job("elastic"), fixture.Pod("member").Group("group", 1)
	truth := []fixture.Builder{
		fixture.Workload("running").Reserved(),
		member, fixture.GroupWorkload("group", 1).OwnedBy(member),
		job, fixture.Slice("old", job).Reserved(), fixture.Slice("new", job).Replaces("old"),
	}
	s.create(truth...)
	before := s.versions(truth...)
	epilog := s.serve(apply...)
	s.awaitStartChecks(epilog, 2)

	for _, lie := range []fixture.Builder{
		expired("running"),
		fixture.Pod("member").Group("group", 1).Failed().Deleting(),
		fixture.Slice("new", job).Replaces("old").Reserved(),
	} {
		// The lie is as good as can be: the real object but for its status.
		forged := s.get(lie)
		built, err := runtime.DefaultUnstructuredConverter.ToUnstructured(lie.API())
		require.NoError(t, err)
		forged.Object["status"] = built["status"]
		reads := len(s.tap.Exchanges())

		assert.Equal(t, product.Accepted, epilog.Post(product.Resource(handler.Updated, forged)))
		assert.Greater(t, len(s.tap.Exchanges()), reads, "the claim about %s is checked", forged.GetName())
	}
	epilog.Stop()

	assert.Empty(t, epilog.Findings())
	assert.Empty(t, s.written())
	assert.Equal(t, before, s.versions(truth...))
}

// awaitStartChecks waits for the last requests that serve makes unasked: one for its namespace, and with --apply one for that of its state.
func (s *scene) awaitStartChecks(epilog *product.Server, checks int) {
	epilog.Await("it checked its namespaces", func() bool {
		reads := 0
		for _, exchange := range s.tap.Exchanges() {
			if exchange.URL.Path == "/api/v1/namespaces/"+s.Namespace {
				reads++
			}
		}
		return reads >= checks
	})
}

func TestAnIrrelevantEventCostsNoRequest(t *testing.T) {
	s := newScene(t)
	epilog := s.serve(preview...) // With --apply it would also renew its presence now and then.
	s.awaitStartChecks(epilog, 1)
	before := s.tap.Exchanges()

	l := newLeftovers()
	for name, irrelevant := range map[string]fixture.Builder{
		"a failed pod that is not Kueue's": fixture.PlainPod("web").Failed().In(s.Namespace),
		"a running member of a group":      l.survivor.In(s.Namespace),
		"a running Workload":               l.running.In(s.Namespace),
		"a Workload within its retention":  l.recent.In(s.Namespace),
		"a Workload out of scope":          l.expired.In("elsewhere"),
		"a kind that no handler watches":   fixture.Other("v1", "ConfigMap", "settings").In(s.Namespace),
	} {
		assert.Equal(t, product.Accepted, epilog.Post(product.Resource(handler.Updated, irrelevant.API())), name)
		assert.Equal(t, before, s.tap.Exchanges(), name)
	}
}

func TestServeFinishesItsWorkOnSIGTERM(t *testing.T) {
	s, old := newScene(t), expired("expired")
	s.create(old)
	epilog := s.serve(apply...)
	read := s.hold(http.MethodGet, "expired")

	e, answered := product.Resource(handler.Updated, s.get(old)), make(chan product.Answer, 1)
	go func() {
		answer, err := epilog.Send(e)
		assert.NoError(t, err)
		answered <- answer
	}()
	epilog.Await("it began to decide", read.Arrived)
	epilog.Terminate()
	epilog.Await("it stopped listening", func() bool {
		connection, err := net.Dial("tcp", epilog.Address)
		return err != nil || connection.Close() != nil
	})
	read.Release()

	assert.Equal(t, product.Accepted, <-answered)
	assert.Zero(t, epilog.Wait())
	assert.Equal(t, []string{"applied delete Workload/expired RetentionExpired"}, reported(epilog.Process))
	assert.True(t, s.gone(old))
}
