package replay

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/snapshot"
	"github.com/epilog-k8s/epilog/shared/view"
)

// world is the cluster as the recording shows it, with what epilog would have changed on top.
// It is a view.Source and a writer.Store, for one decision at a time.
type world struct {
	*snapshot.Snapshot
	now     time.Time
	writing sync.Mutex // a decision's changes come together
	history history
	// changes are made again on each later state of their object, so each is planned only once.
	changes map[object.Ref][]madeChange
}

type madeChange struct {
	plan.Change
	at time.Time
}

func newWorld() *world {
	return &world{Snapshot: snapshot.New(), history: newHistory(), changes: map[object.Ref][]madeChange{}}
}

// observe takes in a recorded state, and reports false if it is a duplicate or came late.
func (w *world) observe(obj object.Object, deleted bool, at time.Time) bool {
	head := obj.Header()
	isNew, namesake := w.history.advance(head, deleted, at)
	if !isNew {
		return false
	}
	if deleted || namesake {
		delete(w.changes, head.Ref())
	}
	if deleted {
		obj = nil
	}
	for _, change := range w.changes[head.Ref()] {
		if change.Target = obj; obj != nil {
			obj = change.Result(change.at)
		}
	}
	w.set(head.Ref(), obj)
	return true
}

func (w *world) set(ref object.Ref, obj object.Object) {
	if w.Remove(ref); obj != nil {
		w.Put(obj)
	}
}

func (w *world) View() view.View { return w }

// Get calls an object gone only if the recording shows its end, or epilog would have ended it.
func (w *world) Get(ctx context.Context, ref object.Ref) (object.Object, error) {
	obj, err := w.Snapshot.Get(ctx, ref)
	if err != nil && w.history.provesGone(ref) {
		return nil, fault.New(fault.Gone, "the object is gone")
	}
	return obj, err
}

func (w *world) RemoveFinalizer(ctx context.Context, head *object.Head, finalizer string) (*object.Head, error) {
	return w.change(ctx, head, plan.Change{Action: plan.Release, Finalizer: finalizer})
}

func (w *world) PrepareDeletion(ctx context.Context, head *object.Head, finalizer string) (*object.Head, error) {
	return w.RemoveFinalizer(ctx, head, finalizer)
}

func (w *world) SetCondition(ctx context.Context, target *object.Workload, condition metav1.Condition) (*object.Head, error) {
	return w.change(ctx, &target.Head, plan.Change{Action: plan.Finish, Why: plan.Why{Reason: condition.Reason}})
}

func (w *world) Delete(ctx context.Context, head *object.Head) error {
	_, err := w.change(ctx, head, plan.Change{Action: plan.Delete})
	return err
}

func (w *world) change(ctx context.Context, head *object.Head, change plan.Change) (*object.Head, error) {
	w.writing.Lock()
	defer w.writing.Unlock()
	target, err := w.Get(ctx, head.Ref())
	if err != nil {
		return nil, err
	}
	w.changes[head.Ref()] = append(w.changes[head.Ref()], madeChange{change, w.now})
	change.Target = target
	w.set(head.Ref(), change.Result(w.now))
	return head, nil
}
