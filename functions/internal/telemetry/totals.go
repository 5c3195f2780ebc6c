package telemetry

import (
	"context"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/state"
)

// saveEvery is how much counting a process that is killed can lose.
const saveEvery = 2 * time.Second

// counter is a metric whose series are kept in a record's Totals.
type counter struct {
	name, help string
	labels     []string
}

var (
	changes  = counter{"epilog.changes", "Changes that were planned, applied or blocked, by all replicas ever", []string{"action", "reason", "state"}}
	quota    = counter{"epilog.quota_returned", "Quota that changes gave back, in the resource's base unit", []string{"cluster_queue", "resource"}}
	counters = []counter{changes, quota}
)

func (c counter) key(values ...string) string { return c.name + " " + strings.Join(values, " ") }

func (c counter) labelsOf(key string) ([]attribute.KeyValue, bool) {
	parts := strings.Split(key, " ")
	if parts[0] != c.name || len(parts) != 1+len(c.labels) {
		return nil, false
	}
	labels := make([]attribute.KeyValue, len(c.labels))
	for i, name := range c.labels {
		labels[i] = attribute.String(name, parts[1+i])
	}
	return labels, true
}

// totals adds this process's counts to the stored ones.
type totals struct {
	store  *state.Store
	stop   chan struct{}
	saving sync.WaitGroup

	mu      sync.Mutex
	unsaved map[string]map[string]float64 // handler -> key -> amount
}

func startTotals(store *state.Store) *totals {
	t := &totals{store: store, stop: make(chan struct{}), unsaved: map[string]map[string]float64{}}
	t.saving.Go(func() {
		wait.Until(t.save, saveEvery, t.stop)
		t.save()
	})
	return t
}

// Report counts a finding.
func (t *totals) Report(f handler.Finding) {
	if f.State == handler.Planned || f.State == handler.Applied || f.State == handler.Blocked {
		t.add(f.Handler, changes.key(string(f.Action), f.Reason, string(f.State)), 1)
	}
	if f.State == handler.Applied && f.Quota != nil {
		for resource, amount := range f.Quota.Resources {
			t.add(f.Handler, quota.key(f.Quota.ClusterQueue, resource), amount.AsApproximateFloat64())
		}
	}
}

func (t *totals) add(handler, key string, amount float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unsaved[handler] == nil {
		t.unsaved[handler] = map[string]float64{}
	}
	t.unsaved[handler][key] += amount
}

func (t *totals) save() {
	t.mu.Lock()
	unsaved := t.unsaved
	t.unsaved = map[string]map[string]float64{}
	t.mu.Unlock()

	for handler, amounts := range unsaved {
		t.store.Update(context.Background(), handler, func(r *state.Record) {
			if r.Totals == nil {
				r.Totals = map[string]float64{}
			}
			for key, amount := range amounts {
				r.Totals[key] += amount
			}
		})
	}
}

// Close saves what has been counted.
func (t *totals) Close() {
	close(t.stop)
	t.saving.Wait()
}
