package engine_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/handlers/podfinalizer"
	"github.com/epilog-k8s/epilog/handlers/slicereplacer"
	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func handlers() []handler.Handler {
	p := policy.Policy{Retention: new(time.Hour)}
	return []handler.Handler{podfinalizer.New(p), slicereplacer.New(p), workloadgc.New(p)}
}

func expired(name string) *fixture.WorkloadBuilder {
	return fixture.Workload(name).Finished("Succeeded")
}

func manyExpired(n int) []fixture.Builder {
	builders := make([]fixture.Builder, n)
	for i := range builders {
		builders[i] = expired(fmt.Sprintf("w%05d", i))
	}
	return builders
}

func resourceEvent(how handler.EventType, b fixture.Builder) *event.Event {
	head := fixture.Object(b).Header()
	return new(event.ForObject("test", how, head.APIVersion, head.Ref(), fixture.JSON(b), fixture.Now))
}

func referenceEvent(operation string, b fixture.Builder) *event.Event {
	e := resourceEvent(handler.Updated, b)
	e.SetType("dev.knative.apiserver.ref." + operation)
	e.DataEncoded = nil
	return e
}

func TestHandle(t *testing.T) {
	collected := []string{"delete w: RetentionExpired"}
	mislabelled := resourceEvent(handler.Updated, expired("w").In("team-b"))
	mislabelled.SetExtension("namespace", fixture.Namespace)

	for _, tc := range []struct {
		name     string
		live     fixture.Builder
		event    *event.Event
		want     []string
		requests int
		bad      bool
	}{
		{name: "Resource mode", live: expired("w"), event: resourceEvent(handler.Updated, expired("w")), want: collected, requests: 4},
		{name: "Reference mode", live: expired("w"), event: referenceEvent("update", expired("w")), want: collected, requests: 5},
		{name: "a ping", live: expired("w"), event: new(event.New(event.PingType, "test", fixture.Now)), want: collected, requests: 5},
		{name: "a forged finish", live: fixture.Workload("w").Reserved(), event: resourceEvent(handler.Updated, expired("w")), requests: 1},
		{name: "an object that is gone", live: expired("other"), event: resourceEvent(handler.Updated, expired("w")), requests: 1},
		{name: "a reference to one that is gone", live: expired("other"), event: referenceEvent("add", expired("w")), requests: 1},
		{name: "a reference to a deleted pod", live: expired("w"), event: referenceEvent("delete", fixture.Pod("p"))},
		{name: "an irrelevant payload", live: expired("w"), event: resourceEvent(handler.Updated, fixture.PlainPod("p"))},
		{name: "a payload that is not yet due", live: expired("w"), event: resourceEvent(handler.Updated, expired("w").FinishedAt("Succeeded", fixture.Now))},
		{name: "a kind that nobody watches", live: expired("w"), event: referenceEvent("add", fixture.Other("v1", "Secret", "s"))},
		{name: "another namespace", live: expired("w").In("team-b"), event: resourceEvent(handler.Updated, expired("w").In("team-b"))},
		{name: "an unknown type", live: expired("w"), event: new(event.New("com.example.other", "test", fixture.Now))},
		{name: "attributes in scope and data outside it", live: expired("w").In("team-b"), event: mislabelled, bad: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New(tc.live)
			config, findings := cluster.Config(true, handlers()...)
			config.Scope = object.Scope{Namespaces: []string{fixture.Namespace}}
			outcome, err := engine.New(config).Handle(t.Context(), tc.event)

			assert.Equal(t, tc.bad, err != nil, err)
			assert.False(t, outcome.Failed)
			assert.Equal(t, tc.want, findings.Lines())
			assert.Len(t, cluster.Requests(), tc.requests)
		})
	}
}

func TestAConflictIsDecidedAgain(t *testing.T) {
	for _, tc := range []struct {
		name    string
		becomes fixture.Builder
		times   int
		want    []string
		retry   bool
	}{
		{"it is still due", expired("w"), 1, []string{"delete w: RetentionExpired"}, false},
		{"it was recreated and runs", fixture.Workload("w").WithUID("new"), 1, nil, false},
		{"it never keeps still", expired("w"), 100, []string{"blocked w: Conflict"}, true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New(expired("w"))
			cluster.Before = func(r fake.Request) error {
				if r.Verb == fake.Patch && len(cluster.Requests(fake.Patch)) <= tc.times {
					cluster.Put(fixture.Object(tc.becomes))
				}
				return nil
			}
			findings, outcome := cluster.Sweep(t.Context(), true, handlers()...)
			assert.Equal(t, tc.want, findings.Lines())
			assert.Equal(t, tc.retry, outcome.Retry != nil)
		})
	}
}

func TestOutcomes(t *testing.T) {
	for _, tc := range []struct {
		cause         fault.Cause
		failed, retry bool
	}{
		{fault.Denied, true, false},
		{fault.Forbidden, true, false},
		{fault.WebhookDown, true, true},
		{fault.Throttled, true, true},
		{fault.Gone, false, false},
	} {
		t.Run(string(tc.cause), func(t *testing.T) {
			cluster := fake.New(expired("w"))
			cluster.Before = fake.Refuse(fake.Patch, "Workload", tc.cause)
			config, _ := cluster.Config(true, handlers()...)
			outcome, err := engine.New(config).Handle(t.Context(), resourceEvent(handler.Updated, expired("w")))

			require.NoError(t, err)
			assert.Equal(t, tc.failed, outcome.Failed)
			assert.Equal(t, tc.retry, outcome.Retry != nil)
			assert.Len(t, cluster.Requests(fake.Patch), 1, "retrying an event is its sender's business")
		})
	}
}

func TestABurstOfEventsSharesDecisions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failed := fixture.Pod("a").Group("g", 2).Failed()
		cluster := fake.New(failed, fixture.GroupWorkload("g", 2))
		cluster.Before = slowly(fake.List, time.Second)
		config, _ := cluster.Config(true, handlers()...)
		e := engine.New(config)

		var senders sync.WaitGroup
		for range 50 {
			senders.Go(func() { _, _ = e.Handle(t.Context(), resourceEvent(handler.Updated, failed)) })
			synctest.Wait()
		}
		senders.Wait()

		assert.Len(t, cluster.Requests(fake.List), 2, "the decision under way, and one that began after the burst")
	})
}

func TestWatches(t *testing.T) {
	config, _ := fake.New().Config(false, handlers()...)
	assert.Equal(t, []handler.Watch{{Kind: object.PodKind, Selector: kueue.ManagedPods}, {Kind: object.WorkloadKind}}, engine.New(config).Watches())
}

func TestASweepCoversEveryPageOnce(t *testing.T) {
	given := manyExpired(1200)
	for i := range 30 {
		given = append(given, fixture.Pod(fmt.Sprint("p", i)).Group("g", 100).Failed())
	}
	cluster := fake.New(append(given, fixture.GroupWorkload("g", 100))...)
	cluster.PageSize = 7
	findings, outcome := cluster.Sweep(t.Context(), true, handlers()...)

	assert.False(t, outcome.Failed)
	assert.Len(t, findings.All(), 1230, "a group that spans pages is decided once")
	assert.Len(t, cluster.Requests(fake.Delete), 1200)
}

func TestOneRefusedObjectHoldsUpNoOther(t *testing.T) {
	cluster := fake.New(manyExpired(100)...)
	cluster.Before = func(r fake.Request) error {
		if r.Name == "w00000" {
			return fault.New(fault.Denied, "no")
		}
		return nil
	}
	_, outcome := cluster.Sweep(t.Context(), true, handlers()...)
	assert.True(t, outcome.Failed)
	assert.Len(t, cluster.All(object.WorkloadKind), 1)
}

func TestASweepDoesWhatItCanWithoutAKind(t *testing.T) {
	for _, tc := range []struct {
		cause  fault.Cause
		failed bool
	}{{fault.NotServed, false}, {fault.Forbidden, true}} {
		t.Run(string(tc.cause), func(t *testing.T) {
			cluster := fake.New(expired("w"))
			cluster.Before = fake.Refuse(fake.List, "Pod", tc.cause)
			findings, outcome := cluster.Sweep(t.Context(), true, handlers()...)
			assert.Len(t, findings.All(), 1)
			assert.Equal(t, tc.failed, outcome.Err != nil)
			assert.Equal(t, !tc.failed, len(outcome.NotServed) == 1)
		})
	}
}

func TestASweepWaitsOutThrottling(t *testing.T) {
	for _, tc := range []struct {
		name      string
		lasts     time.Duration
		remaining int
	}{{"for a while", 10 * time.Second, 0}, {"for good", time.Hour, 1}} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster, began := fake.New(expired("w")), time.Now()
				cluster.Before = func(r fake.Request) error {
					if r.Verb == fake.Patch && time.Since(began) < tc.lasts {
						return &fault.Error{Cause: fault.Throttled, Message: "later", RetryAfter: 7 * time.Second}
					}
					return nil
				}
				_, outcome := cluster.Sweep(t.Context(), true, handlers()...)

				assert.Len(t, cluster.All(object.WorkloadKind), tc.remaining)
				assert.Equal(t, tc.remaining > 0, outcome.Err != nil)
				assert.Equal(t, time.Duration(len(cluster.Requests(fake.Patch))-1)*7*time.Second, time.Since(began))
			})
		})
	}
}
