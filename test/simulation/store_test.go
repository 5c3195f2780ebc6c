package simulation

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
)

// store is a replica's writer.Store. It has every write judged before it takes effect.
type store struct{ *replica }

func (s store) Get(_ context.Context, ref object.Ref) (object.Object, error) {
	got, err := s.read(get, ref, "a witness")
	if err != nil {
		return nil, err
	}
	return got.object(ref)
}

// RemoveFinalizer replaces the whole list, as a merge patch does.
func (s store) RemoveFinalizer(_ context.Context, head *object.Head, finalizer string) (*object.Head, error) {
	return s.write(patch, head, "without "+finalizer, func(obj object.Object) { obj.Header().Finalizers = head.FinalizersExcept(finalizer) })
}

func (s store) PrepareDeletion(ctx context.Context, head *object.Head, finalizer string) (*object.Head, error) {
	return s.RemoveFinalizer(ctx, head, finalizer)
}

func (s store) SetCondition(_ context.Context, w *object.Workload, c metav1.Condition) (*object.Head, error) {
	return s.write(patch, &w.Head, c.Type+", "+c.Reason, func(obj object.Object) {
		setCondition(&obj.(*object.Workload).Status.Conditions, c.Type, c.Status, c.Reason)
	})
}

func (s store) Delete(_ context.Context, head *object.Head) error {
	_, err := s.write(remove, head, "", func(obj object.Object) {
		if !obj.Header().Deleting() {
			obj.Header().Deleted = timestamp()
		}
	})
	return err
}

// write takes an empty UID or resourceVersion for no pin, as the API server does.
func (s store) write(v verb, pin *object.Head, detail string, change func(object.Object)) (*object.Head, error) {
	var after object.Object
	err := s.request(request{verb: v, ref: pin.Ref(), detail: detail, do: func(sentAt int) error {
		before := s.sim.state().get(pin.Ref())
		if before == nil {
			return fault.New(fault.Gone, "the object is gone")
		}
		if now := before.Header(); pin.UID != "" && pin.UID != now.UID || pin.ResourceVersion != "" && pin.ResourceVersion != now.ResourceVersion {
			s.sim.tally[pinRefused]++
			return fault.New(fault.Conflict, "the object changed after it was read")
		}
		after = before.Copy()
		change(after)
		s.sim.judge(write{before: before, after: after, deletes: v == remove, policy: s.sim.policy, sentAt: sentAt, reads: s.reads})
		s.sim.update(after)
		s.sim.byEpilog[s.sim.revision()] = true
		return nil
	}})
	if err != nil {
		return nil, err
	}
	return after.Header(), nil
}
