package engine_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// scripted is a handler that makes the same decision for every Workload. It heeds no holds, so that it costs no reads.
type scripted func(context.Context, handler.Reader) handler.Plan

func (scripted) Describe() handler.Description {
	return handler.Description{Name: "scripted", Watches: []handler.Watch{{Kind: object.WorkloadKind}}, ExemptFrom: handler.Holds}
}

func (scripted) Filter(_ handler.EventType, obj object.Object) (handler.Request, bool) {
	return handler.Request{Subject: obj.Header().Ref()}, true
}

func (s scripted) Decide(ctx context.Context, r handler.Reader, _ object.Ref, _ time.Time) (handler.Plan, error) {
	return s(ctx, r), nil
}

// apply has an engine carry out the plan, and any later decision find nothing to do.
func apply(ctx context.Context, cluster *fake.Cluster, plan handler.Plan, arrange ...func(*engine.Config)) []handler.Finding {
	config, findings := cluster.Config(true, scripted(func(context.Context, handler.Reader) (next handler.Plan) {
		next, plan = plan, next
		return next
	}))
	for _, arrange := range arrange {
		arrange(&config)
	}
	engine.New(config).HandleObject(ctx, "", handler.Updated, fixture.Object(fixture.Workload("any")))
	return findings.All()
}

// deleting plans to delete every Workload in the cluster, in one stage.
func deleting(cluster *fake.Cluster) handler.Plan {
	var p handler.Plan
	for _, w := range cluster.All(object.WorkloadKind) {
		p.Add(handler.Collect(w, kueue.WorkloadFinalizer, handler.Why{}))
	}
	return p
}

func workloads(n int, namespace string) []fixture.Builder {
	builders := make([]fixture.Builder, n)
	for i := range builders {
		builders[i] = fixture.Workload(fmt.Sprintf("w%04d", i)).In(namespace)
	}
	return builders
}

func outcomes(findings []handler.Finding) []string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, string(f.State)+string(f.Cause()))
	}
	return lines
}

func TestDelete(t *testing.T) {
	w := fixture.Object(fixture.Workload("w"))
	on := func(verb fake.Verb, meddle func(*fake.Cluster)) func(*fake.Cluster) {
		return func(c *fake.Cluster) {
			c.Before = func(r fake.Request) error {
				if r.Verb == verb {
					meddle(c)
				}
				return nil
			}
		}
	}
	recreate := func(c *fake.Cluster) { c.Put(fixture.Object(fixture.Workload("w").WithUID("new"))) }
	remove := func(c *fake.Cluster) { c.Remove(w.Header().Ref()) }

	for _, tc := range []struct {
		name     string
		arrange  func(*fake.Cluster)
		want     []string
		requests int
		survives bool
	}{
		{"patch, then delete", func(*fake.Cluster) {}, []string{"applied"}, 2, false},
		{"no delete after a refused patch", func(c *fake.Cluster) { c.Before = fake.Refuse(fake.Patch, "Workload", fault.WebhookDown) },
			[]string{"blockedWebhookUnreachable"}, 1, true},
		{"a refused delete", func(c *fake.Cluster) { c.Before = fake.Refuse(fake.Delete, "Workload", fault.Denied) }, []string{"blockedAdmissionDenied"}, 2, true},
		{"recreated before the patch, it is decided again", on(fake.Patch, recreate), nil, 1, true},
		{"recreated before the delete, the release is reported", on(fake.Delete, recreate), []string{"applied"}, 2, true},
		{"gone before the patch is nothing to report", on(fake.Patch, remove), nil, 1, false},
		{"gone after the patch", on(fake.Delete, remove), []string{"applied"}, 2, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New(fixture.Workload("w"))
			tc.arrange(cluster)
			assert.Equal(t, tc.want, outcomes(apply(t.Context(), cluster, deleting(cluster))))
			assert.Len(t, cluster.Requests(), tc.requests)
			assert.Equal(t, tc.survives, cluster.Peek(w.Header().Ref()) != nil)
		})
	}
}

func TestNothingIsWritten(t *testing.T) {
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, tc := range []struct {
		name    string
		ctx     context.Context
		arrange func(*engine.Config)
		want    []string
	}{
		{"in a preview", t.Context(), func(w *engine.Config) { w.Applier = nil }, []string{"planned"}},
		{"outside the scope", t.Context(), func(w *engine.Config) { w.Scope = object.Scope{Namespaces: []string{"team-b"}} }, []string{"blockedForbidden"}},
		{"once told to stop", stopped, func(*engine.Config) {}, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New(fixture.Workload("w"))
			assert.Equal(t, tc.want, outcomes(apply(tc.ctx, cluster, deleting(cluster), tc.arrange)))
			assert.Empty(t, cluster.Requests())
		})
	}
}

func TestWhatAHandlerMustNotAskFor(t *testing.T) {
	for name, ops := range map[string][]handler.Op{
		"an operation after a delete": {handler.Delete{}, handler.Patch{RemoveFinalizer: kueue.WorkloadFinalizer}},
		"a pod in another namespace":  {handler.CreatePod{Pod: fixture.PlainPod("p").In("kube-system").Pod}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := fake.New(fixture.Workload("w"))
			var plan handler.Plan
			plan.Add(handler.Change{Action: handler.ActionUpdate, Target: cluster.All(object.WorkloadKind)[0], Ops: ops})

			assert.Equal(t, []string{"blockedInvalid"}, outcomes(apply(t.Context(), cluster, plan)))
			assert.Empty(t, cluster.Requests())
		})
	}
}

func TestAStageRunsOnlyAfterAllBeforeItSucceeded(t *testing.T) {
	cluster := fake.New(workloads(3, "a")...)
	cluster.Before = func(r fake.Request) error {
		if r.Name == "w0000" {
			return fault.New(fault.Denied, "no")
		}
		return nil
	}
	changes := deleting(cluster).Stages[0]
	var p handler.Plan
	p.Add(changes[0])
	p.Add(changes[1])
	p.Then()
	p.Add(changes[2])
	assert.Equal(t, []string{"blockedAdmissionDenied", "applied"}, outcomes(apply(t.Context(), cluster, p)))
}

func TestWritesStartSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := fake.New(workloads(63, "a")...)
		var inFlight atomic.Int32
		cluster.Before = func(r fake.Request) error {
			if r.Verb == fake.Delete {
				inFlight.Add(1)
				time.Sleep(time.Second)
				inFlight.Add(-1)
			}
			return nil
		}
		go apply(t.Context(), cluster, deleting(cluster))

		var batches []int32
		for time.Sleep(time.Second / 2); inFlight.Load() > 0; time.Sleep(time.Second) {
			batches = append(batches, inFlight.Load())
		}
		assert.Equal(t, []int32{1, 2, 4, 8, 16, 16, 16}, batches)
	})
}

func TestADeadWebhookIsNotHammeredAndHoldsUpNothingElse(t *testing.T) {
	given := append(workloads(1000, "dead"), workloads(5, "healthy")...)
	cluster := fake.New(append(given, fixture.Workload("z-needs-no-patch").In("dead").Released())...)
	cluster.Before = func(r fake.Request) error {
		if r.Verb == fake.Patch && r.Namespace == "dead" {
			return fault.New(fault.WebhookDown, "cannot call vworkload.kb.io")
		}
		return nil
	}
	findings := apply(t.Context(), cluster, deleting(cluster))

	require.Len(t, findings, 1006)
	assert.Contains(t, findings[999].Message, "vworkload.kb.io")
	assert.Len(t, cluster.All(object.WorkloadKind), 1000)
	assert.Less(t, len(cluster.Requests(fake.Patch)), 100)
}
