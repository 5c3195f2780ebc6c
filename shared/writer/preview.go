package writer

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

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
	// forJobs are the changes that run Jobs. They are not foreseen: a pod's release makes sense
	// only with the status that records it, and without that would look like an outcome that was lost.
	forJobs sets.Set[jobChange]
}

type jobChange struct {
	target object.Ref
	action plan.Action
	why    plan.Why
}

// withoutRepeats drops the changes for Jobs that were planned before. A sweep meets a Job through its pods and again by itself.
func (p *planned) withoutRepeats(stages [][]plan.Change) [][]plan.Change {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.forJobs == nil {
		p.forJobs = sets.New[jobChange]()
	}
	fresh := make([][]plan.Change, len(stages))
	for i, stage := range stages {
		for _, change := range stage {
			if change.RunsJob() {
				key := jobChange{change.Target.Header().Ref(), change.Action, change.Why}
				if p.forJobs.Has(key) {
					continue
				}
				p.forJobs.Insert(key)
			}
			fresh[i] = append(fresh[i], change)
		}
	}
	return fresh
}

func (p *planned) add(change plan.Change) {
	// Deletes are the bulk of a large preview, and no decision waits for one.
	if change.Action == plan.Delete || change.RunsJob() {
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
