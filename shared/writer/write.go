package writer

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
)

// write returns the object's header as the last answer gave it.
func (s *Session) write(ctx context.Context, change plan.Change) (head *object.Head, err error) {
	if err := s.confirm(ctx, change.Witness); err != nil {
		return nil, err
	}
	if err := s.archive(ctx, change); err != nil {
		return nil, err
	}
	// A write that has begun is seen through, so that it is reported as what it was.
	if err := ctx.Err(); err != nil {
		return nil, fault.New(fault.Interrupted, "stopped before the change was made")
	}
	ctx = context.WithoutCancel(ctx)

	head = change.Target.Header()
	if change.RunsJob() {
		return s.writeForJob(ctx, change)
	}
	switch change.Action {
	case plan.Release:
		err = s.breaker.try(head, plan.Release, func() error {
			head, err = s.Store.RemoveFinalizer(ctx, head, change.Finalizer)
			return err
		})
	case plan.Finish:
		err = s.breaker.try(head, plan.Finish, func() error {
			head, err = s.Store.SetCondition(ctx, head, metav1.Condition{
				Type: object.FinishedCondition, Status: metav1.ConditionTrue, Reason: change.Reason, Message: change.Message,
				ObservedGeneration: head.Generation, LastTransitionTime: metav1.NewTime(s.Now()),
			})
			return err
		})
	case plan.Delete:
		err = s.delete(ctx, head, change.Finalizer)
	default:
		err = fault.New(fault.Invalid, "%q is not an action", change.Action)
	}
	return head, err
}

func (s *Session) archive(ctx context.Context, change plan.Change) error {
	head := change.Target.Header()
	vanishes := change.Action == plan.Delete || change.Action == plan.Release && head.Deleting()
	if s.Archive == nil || !vanishes || head.GroupKind() != object.WorkloadKind {
		return nil
	}
	return s.breaker.try(head, archiving, func() error { return s.Archive(ctx, head) })
}

// confirm reads the witness again. A guard protects only the object that is written.
func (s *Session) confirm(ctx context.Context, witness object.Object) error {
	if witness == nil {
		return nil
	}
	then := witness.Header()
	current, err := s.Store.Get(ctx, then.Ref())
	if err != nil && !fault.Is(err, fault.Gone) {
		return fmt.Errorf("read %s: %w", then.Ref(), err)
	}
	if err != nil || current.Header().UID != then.UID || current.Header().ResourceVersion != then.ResourceVersion {
		return fault.New(fault.Conflict, "%s changed after it was read", then.Ref())
	}
	return nil
}

// delete patches first. Deleting an object whose finalizer cannot be removed would only leave it stuck.
func (s *Session) delete(ctx context.Context, head *object.Head, finalizer string) error {
	patched := head.Holds(finalizer)
	if patched {
		err := s.breaker.try(head, plan.Release, func() (err error) {
			head, err = s.Store.PrepareDeletion(ctx, head, finalizer)
			return err
		})
		if err != nil {
			return err
		}
	}
	err := s.breaker.try(head, plan.Delete, func() error { return s.Store.Delete(ctx, head) })
	if patched && fault.Is(err, fault.Gone) {
		return nil // someone else's delete took effect because of our patch
	}
	return err
}

func (s *Session) writeForJob(ctx context.Context, change plan.Change) (head *object.Head, err error) {
	head = change.Target.Header()
	jobs, able := s.Store.(JobStore)
	switch {
	case !able:
		return nil, fault.New(fault.Invalid, "Jobs can be run only on a cluster")
	case change.Pod != nil:
		for _, trial := range change.Trials {
			if err := jobs.TryPod(ctx, trial); err != nil {
				return nil, err
			}
		}
		return head, jobs.CreatePod(ctx, change.Pod)
	case change.Job != nil:
		return head, jobs.UpdateJobStatus(ctx, change.Job)
	}
	if pod, isPod := change.Target.(*object.Pod); isPod && change.Edit != nil {
		if head, err = jobs.EditPod(ctx, pod, *change.Edit, change.Finalizer); err != nil {
			return nil, err
		}
	}
	if change.Action == plan.Stop && !head.Deleting() {
		err = s.Store.Delete(ctx, head)
	}
	return head, err
}
