//go:build knative

package knative

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/stage"
)

const objectEvent = `^dev\.knative\.apiserver\.`

func TestTheChartOnKnativeEventing(t *testing.T) {
	c := startCluster(t)
	s, err := stage.New(t.Context(), c.Client, fixture.Namespace)
	require.NoError(t, err)
	early := expired("older-than-the-sources")
	require.NoError(t, s.Create(t.Context(), early))

	c.startEventing(t)
	functions := c.installChart(t)
	podfinalizer, slicereplacer, workloadgc := functions["podfinalizer"], functions["slicereplacer"], functions["workloadgc"]
	awaitWatch(t, s, podfinalizer, fixture.Pod("probe-pod").Group("probe", 1))
	awaitWatch(t, s, slicereplacer, fixture.Slice("probe-slice", fixture.Job("probe")))

	t.Run("an object event releases a replaced pod", func(t *testing.T) {
		failed := replacePod(t, s, "train")
		cause := awaitRelease(t, s, podfinalizer, failed)
		assert.Regexp(t, objectEvent, cause.eventType)
		assert.Empty(t, workloadgc.received(about(failed.API().GetName())), "a pod's events woke a handler of Workloads")
		t.Logf("released on %s about %s", cause.eventType, cause.name)
	})

	t.Run("an object event finishes a replaced slice", func(t *testing.T) {
		job := fixture.Job("elastic")
		old := fixture.Slice("elastic-1", job).Reserved()
		require.NoError(t, s.Create(t.Context(), job, old, fixture.Slice("elastic-2", job).Replaces(old.API().GetName()).Reserved()))

		cause := slicereplacer.awaitChange(t, handler.ActionFinish, old.API().GetName())
		assert.Regexp(t, objectEvent, cause.eventType)
		live, err := s.Get(t.Context(), old)
		require.NoError(t, err)
		assert.True(t, meta.IsStatusConditionTrue(as[kueueapi.Workload](t, live).Status.Conditions, kueueapi.WorkloadFinished))
		t.Logf("finished on %s about %s", cause.eventType, cause.name)
	})

	t.Run("a ping collects a Workload that is older than the sources", func(t *testing.T) {
		require.Empty(t, workloadgc.received(about(early.API().GetName())), "a source reported an existing object")
		workloadgc.useGate(t, func(delivery) int { return pass })

		assert.Equal(t, event.PingType, awaitCollection(t, s, workloadgc, early).eventType)
	})

	t.Run("a sweep that runs out of time comes back by its reply", func(t *testing.T) {
		workloadgc.useGate(t, func(delivery) int { return lose })
		backlog := make([]*fixture.WorkloadBuilder, 30)
		for i := range backlog {
			backlog[i] = expired(fmt.Sprint("backlog-", i))
			require.NoError(t, s.Create(t.Context(), backlog[i]))
		}
		c.runFunction(t, workloadgc, "EPILOG_SWEEP_DEADLINE=1ms")
		workloadgc.useGate(t, onePingAndItsReplies())

		causes := map[string]int{}
		for _, workload := range backlog {
			causes[awaitCollection(t, s, workloadgc, workload).eventType]++
		}
		c.awaitIdle(t, workloadgc)
		assert.Positive(t, causes[event.ContinueType])
		assert.Empty(t, slicereplacer.received(isContinuation), "one handler's reply woke another")
		t.Logf("%d hops; Workloads collected by event type: %v", len(workloadgc.received(isContinuation)), causes)
	})

	t.Run("a failing event does not stall its source", func(t *testing.T) {
		podfinalizer.useGate(t, func(d delivery) int {
			if strings.HasPrefix(d.name, "unlucky") {
				return http.StatusServiceUnavailable
			}
			return withoutPings(d)
		})
		unlucky := replacePod(t, s, "unlucky")
		await(t, "an event about the replacement is refused", func() error {
			if len(podfinalizer.received(about("unlucky-1-retry"))) == 0 {
				return errors.New("none has arrived")
			}
			return nil
		})
		awaitRelease(t, s, podfinalizer, replacePod(t, s, "later"))

		// Had the source waited, the earlier events would have used up their retries by now.
		podfinalizer.useGate(t, withoutPings)
		cause := awaitRelease(t, s, podfinalizer, unlucky)
		attempts := podfinalizer.received(func(d delivery) bool { return d.id == cause.id })
		assert.Regexp(t, objectEvent, cause.eventType)
		t.Logf("a later pod was released first, and the failing one on attempt %d", len(attempts))
	})
}

func expired(name string) *fixture.WorkloadBuilder {
	return fixture.Workload(name).Reserved().FinishedAt("Succeeded", time.Now().Add(-24*time.Hour))
}

// replacePod makes a group in which one pod has failed, then adds its replacement.
func replacePod(t *testing.T, s *stage.Stage, group string) (failed *fixture.PodBuilder) {
	member := func(suffix string) *fixture.PodBuilder { return fixture.Pod(group+suffix).Group(group, 2) }
	survivor, failed := member("-0"), member("-1").Failed()
	require.NoError(t, s.Create(t.Context(), survivor, failed, fixture.GroupWorkload(group, 2).OwnedBy(survivor, failed), member("-1-retry")))
	return failed
}

func awaitRelease(t *testing.T, s *stage.Stage, f *function, pod *fixture.PodBuilder) (cause delivery) {
	t.Helper()
	cause = f.awaitChange(t, handler.ActionRelease, pod.API().GetName())
	live, err := s.Get(t.Context(), pod)
	require.NoError(t, err)
	assert.Empty(t, live.GetFinalizers())
	return cause
}

func awaitCollection(t *testing.T, s *stage.Stage, f *function, workload *fixture.WorkloadBuilder) (cause delivery) {
	t.Helper()
	cause = f.awaitChange(t, handler.ActionDelete, workload.API().GetName())
	_, err := s.Get(t.Context(), workload)
	assert.True(t, apierrors.IsNotFound(err), "%s is still there: %v", workload.API().GetName(), err)
	return cause
}

// awaitIdle waits until the function's stored state shows a complete sweep, and none under way.
func (c *cluster) awaitIdle(t *testing.T, f *function) {
	t.Helper()
	await(t, f.Name+" has finished sweeping", func() error {
		var stored corev1.ConfigMap
		if err := c.Client.Get(t.Context(), client.ObjectKey{Namespace: f.Namespace, Name: "epilog-" + f.handler()}, &stored); err != nil {
			return err
		}
		for _, text := range stored.Data {
			var record state.Record
			if json.Unmarshal([]byte(text), &record) == nil && !record.LastSweep.Completed.IsZero() && !record.Sweep.Unfinished() {
				return nil
			}
		}
		return fmt.Errorf("its state is %v", stored.Data)
	})
}

func isContinuation(d delivery) bool { return d.eventType == event.ContinueType }

// onePingAndItsReplies leaves a sweep no other way to go on than through the Broker.
func onePingAndItsReplies() gate {
	pinged := false
	return func(d delivery) int {
		switch {
		case isContinuation(d):
			return pass
		case d.eventType == event.PingType && !pinged:
			pinged = true
			return pass
		}
		return lose
	}
}
