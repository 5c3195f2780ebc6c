package replay

import (
	"context"
	"time"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/memory"
	"github.com/epilog-k8s/epilog/shared/object"
)

// world is the cluster as the recording shows it, with what epilog would have changed on top.
// It is the engine's source and its applier, for one decision at a time.
type world struct {
	*memory.Store
	now     time.Time
	history history
	// changes are made again on each later state of their object, so each is planned only once.
	changes memory.Overlay
}

func newWorld() *world {
	w := &world{Store: memory.New(), history: newHistory()}
	w.changes.Now = func() time.Time { return w.now }
	return w
}

// observe takes in a recorded state, and reports false if it is a duplicate or came late.
func (w *world) observe(obj object.Object, deleted bool, at time.Time) bool {
	head := obj.Header()
	isNew, namesake := w.history.advance(head, deleted, at)
	if !isNew {
		return false
	}
	if deleted || namesake {
		w.changes.Forget(head.Ref())
	}
	if deleted {
		w.Remove(head.Ref())
	} else {
		w.set(head.Ref(), w.changes.Over(obj))
	}
	return true
}

func (w *world) set(ref object.Ref, obj object.Object) {
	w.Remove(ref)
	if obj != nil {
		w.Put(obj)
	}
}

// Get calls an object gone only if the recording shows its end, or epilog would have ended it.
func (w *world) Get(ctx context.Context, ref object.Ref) (object.Object, error) {
	obj, err := w.Store.Get(ctx, ref)
	if err != nil && w.history.provesGone(ref) {
		return nil, fault.New(fault.Gone, "the object is gone")
	}
	return obj, err
}

// Apply implements engine.Applier.
func (w *world) Apply(ctx context.Context, target object.Object, op handler.Op) (object.Object, error) {
	after, err := w.changes.Apply(ctx, target, op)
	w.set(target.Header().Ref(), after)
	return after, err
}
