package integration

import (
	"cmp"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

// shortRequests leaves each request time for only the one step that it always takes.
const shortRequests = "--sweep-deadline=1ns"

var longSweep = flag.Int("long-sweep", 1000, "how many Workloads the long sweep collects; the full size is 20000")

// follow plays the Broker, which brings each reply back.
func follow(t *testing.T, function *product.Server, first event.Event) {
	t.Helper()
	for next := &first; next != nil; {
		answer := function.Post(*next)
		require.Equal(t, http.StatusOK, answer.Status, answer.Body)
		next = answer.Reply
	}
}

func TestTwoReplicasShareALongSweep(t *testing.T) {
	s := newScene(t)
	require.NoError(t, s.CreateMany(t.Context(), *longSweep, func(i int) []fixture.Builder {
		return []fixture.Builder{fixture.Workload(fmt.Sprintf("w-%05d", i)).Released().FinishedAt("Succeeded", time.Now().Add(-48*time.Hour))}
	}))
	flags := append([]string{"--sweep-deadline=2s"}, apply...)
	replicas := []*product.Server{s.function(collector, flags...), s.function(collector, flags...)}

	// However fast the machine, this first request is not the last.
	require.NotNil(t, s.function(collector, append(apply, shortRequests)...).Post(product.Ping()).Reply, "this reply gets lost")
	requests := 1
	for next := new(product.Ping()); next != nil; requests++ {
		// Every third request meets a ping at the other replica. Whichever has the sweep replies.
		events := []event.Event{*next}
		if requests%3 == 0 {
			events = append(events, product.Ping())
		}
		var replies [2]*event.Event
		var sending sync.WaitGroup
		for i, e := range events {
			sending.Go(func() {
				answer, err := replicas[(requests+i)%2].Send(e)
				assert.NoError(t, err)
				assert.Equal(t, http.StatusOK, answer.Status, answer.Body)
				replies[i] = answer.Reply
			})
		}
		sending.Wait()
		if next = cmp.Or(replies[:]...); next == nil && !t.Failed() && s.record().Sweep.Unfinished() {
			next = new(product.Ping()) // The hops ran out.
		}
	}

	t.Logf("%d Workloads in %d requests", *longSweep, requests)
	s.assertEachDeletedOnce(*longSweep)
}

func TestLosingTheStateInMidSweepDoesNoHarm(t *testing.T) {
	s, running := newScene(t), fixture.Workload("running").Reserved()
	s.createExpired(10)
	s.create(running)
	before := s.versions(running)
	function := s.function(collector, append(apply, shortRequests)...)
	reply := function.Post(product.Ping()).Reply
	require.NotNil(t, reply)

	require.NoError(t, s.Client.Delete(t.Context(), s.stateObject()))
	follow(t, function, *reply)
	follow(t, function, product.Ping())

	assert.Equal(t, before, s.versions(running))
	s.assertEachDeletedOnce(10, running)
}

func resumesWithAnExpiredToken(s *scene) {
	require.NoError(s.t, s.CreateMany(s.t.Context(), onePage, func(i int) []fixture.Builder {
		return []fixture.Builder{fixture.Workload(fmt.Sprintf("active-%04d", i))}
	}))
	s.createExpired(3)
	killed := s.function(collector, append(apply, shortRequests)...)
	for s.record().Sweep.Cursor.Token == "" {
		require.NotNil(s.t, killed.Post(product.Ping()).Reply)
	}
	killed.Kill()

	require.NoError(s.t, s.cluster.ForgetHistory(s.t.Context()))
	follow(s.t, s.function(collector, apply...), product.Ping())

	assert.True(s.t, slices.ContainsFunc(s.tap.Exchanges(), func(e controlplane.Exchange) bool { return e.Status == http.StatusGone }), "the token had expired")
	assert.Len(s.t, s.workloads(), onePage)
	assert.Len(s.t, s.attempts(http.MethodDelete), 3)
	assert.NotZero(s.t, s.record().LastSweep.Completed)
}

func (s *scene) assertEachDeletedOnce(count int, survivors ...fixture.Builder) {
	s.t.Helper()
	deletes := s.attempts(http.MethodDelete)
	assert.Len(s.t, deletes, count)
	for name, attempts := range deletes {
		require.Equal(s.t, 1, attempts, "requests to delete %s", name)
	}
	assert.Len(s.t, s.workloads(), len(survivors))
	assert.NotZero(s.t, s.record().LastSweep.Completed)
}
