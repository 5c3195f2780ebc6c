package writer

import (
	"context"
	"sync"
	"time"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
)

// Foresee returns a view in which the changes that this session only planned
// have been made. A preview then finds what applying would: a Workload whose
// pods are about to be released is not said to wait for them.
func (s *Session) Foresee(v view.View) view.View {
	if s.Store != nil {
		return v
	}
	return foresight{View: v, planned: &s.planned, now: s.Now()}
}

// planned is the changes of a preview, without their objects.
type planned struct {
	mu      sync.RWMutex
	changes map[object.Ref][]plan.Change
}

func (p *planned) add(change plan.Change) {
	// Deletes are the bulk of a large preview, and no decision waits for one.
	if change.Action == plan.Delete {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.changes == nil {
		p.changes = map[object.Ref][]plan.Change{}
	}
	ref := change.Target.Header().Ref()
	p.changes[ref] = append(p.changes[ref], plan.Change{
		Action: change.Action, Finalizer: change.Finalizer, Why: plan.Why{Reason: change.Reason},
	})
}

// result returns obj after its planned changes, or nil if it would be gone.
func (p *planned) result(obj object.Object, now time.Time) object.Object {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, change := range p.changes[obj.Header().Ref()] {
		change.Target = obj
		if obj = change.Result(now); obj == nil {
			break
		}
	}
	return obj
}

type foresight struct {
	view.View
	planned *planned
	now     time.Time
}

func (f foresight) Get(ctx context.Context, ref object.Ref) (object.Object, error) {
	obj, err := f.View.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	if obj = f.planned.result(obj, f.now); obj == nil {
		return nil, fault.New(fault.Gone, "%s would be gone", ref)
	}
	return obj, nil
}

func (f foresight) Find(ctx context.Context, index *view.Index, namespace, key string) ([]object.Object, error) {
	found, err := f.View.Find(ctx, index, namespace, key)
	if index.Reduce != nil {
		return found, err // summaries, not objects to change
	}
	remaining := make([]object.Object, 0, len(found))
	for _, obj := range found {
		if obj = f.planned.result(obj, f.now); obj != nil {
			remaining = append(remaining, obj)
		}
	}
	return remaining, err
}
