package writer_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/writer"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func session(cluster *fake.Cluster) *writer.Session {
	config, _ := cluster.Config(true)
	return config.Writer.Begin()
}

// deleting plans to delete every Workload in the cluster, in one stage.
func deleting(cluster *fake.Cluster) plan.Plan {
	var p plan.Plan
	for _, w := range cluster.All(object.WorkloadKind) {
		p.Add(plan.Change{Action: plan.Delete, Target: w, Finalizer: kueue.WorkloadFinalizer})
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

func outcomes(findings []plan.Finding) []string {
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
		{"recreated before the patch", on(fake.Patch, recreate), []string{"blockedConflict"}, 1, true},
		{"recreated before the delete", on(fake.Delete, recreate), []string{"blockedConflict"}, 2, true},
		{"gone before the patch is nothing to report", on(fake.Patch, remove), nil, 1, false},
		{"gone after the patch", on(fake.Delete, remove), []string{"applied"}, 2, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New(fixture.Workload("w"))
			tc.arrange(cluster)
			assert.Equal(t, tc.want, outcomes(session(cluster).Apply(t.Context(), deleting(cluster))))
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
		arrange func(*writer.Writer)
		want    string
	}{
		{"in a preview", t.Context(), func(w *writer.Writer) { w.Store = nil }, "planned"},
		{"outside the scope", t.Context(), func(w *writer.Writer) { w.Scope = object.Scope{Namespaces: []string{"team-b"}} }, "blockedForbidden"},
		{"once told to stop", stopped, func(*writer.Writer) {}, "blockedInterrupted"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New(fixture.Workload("w"))
			config, _ := cluster.Config(true)
			tc.arrange(&config.Writer)
			assert.Equal(t, []string{tc.want}, outcomes(config.Writer.Begin().Apply(tc.ctx, deleting(cluster))))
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
	var p plan.Plan
	p.Add(changes[0])
	p.Add(changes[1])
	p.Then()
	p.Add(changes[2])
	assert.Equal(t, []string{"blockedAdmissionDenied", "applied"}, outcomes(session(cluster).Apply(t.Context(), p)))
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
		go session(cluster).Apply(t.Context(), deleting(cluster))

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
	findings := session(cluster).Apply(t.Context(), deleting(cluster))

	require.Len(t, findings, 1006)
	assert.Contains(t, findings[999].Message, "vworkload.kb.io")
	assert.Len(t, cluster.All(object.WorkloadKind), 1000)
	assert.Less(t, len(cluster.Requests(fake.Patch)), 100)
}
