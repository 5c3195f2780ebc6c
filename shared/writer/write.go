package writer

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
)

// write returns the object's header as the last answer gave it, also if a later request failed.
func (s *Session) write(ctx context.Context, change plan.Change, doubtful bool) (*object.Head, error) {
	if err := s.archive(ctx, change, doubtful); err != nil {
		return nil, err
	}
	if err := s.confirm(ctx, change.Witness); err != nil {
		return nil, err
	}
	// A write that has begun is seen through, so that it is reported as what it was.
	if err := ctx.Err(); err != nil {
		return nil, fault.New(fault.Interrupted, "stopped before the change was made")
	}
	ctx = context.WithoutCancel(ctx)
	if change.RunsJob() {
		return s.writeForJob(ctx, change)
	}
	return s.send(ctx, s.Store, change)
}

func (s *Session) send(ctx context.Context, store Store, change plan.Change) (*object.Head, error) {
	head := change.Target.Header()
	workload, isWorkload := change.Target.(*object.Workload)
	switch {
	case change.Action == plan.Release:
		return store.RemoveFinalizer(ctx, head, change.Finalizer)
	case change.Action == plan.Finish && isWorkload:
		return store.SetCondition(ctx, workload, metav1.Condition{
			Type: object.FinishedCondition, Status: metav1.ConditionTrue, Reason: change.Reason, Message: change.Message,
			ObservedGeneration: head.Generation, LastTransitionTime: metav1.NewTime(s.Now()),
		})
	case change.Action == plan.Delete:
		return remove(ctx, store, head, change.Finalizer)
	default:
		return nil, fault.New(fault.Invalid, "cannot %s a %s", change.Action, head.Kind)
	}
}

// archive stores a Workload that is about to vanish. A doubtful change is tried as a dry
// run first, because each refused attempt would otherwise leave another copy.
func (s *Session) archive(ctx context.Context, change plan.Change, doubtful bool) error {
	head := change.Target.Header()
	vanishes := change.Action == plan.Delete || change.Action == plan.Release && head.Deleting()
	if s.Archive == nil || !vanishes || head.GroupKind() != object.WorkloadKind {
		return nil
	}
	if doubtful && s.DryRun != nil {
		if _, err := s.send(ctx, s.DryRun, change); err != nil {
			return err
		}
	}
	return s.Archive(ctx, head)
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

// remove patches first. Deleting an object whose finalizer cannot be removed would only leave it stuck.
func remove(ctx context.Context, store Store, head *object.Head, finalizer string) (*object.Head, error) {
	if !head.Holds(finalizer) {
		return head, store.Delete(ctx, head)
	}
	patched, err := store.PrepareDeletion(ctx, head, finalizer)
	if err != nil {
		return patched, err
	}
	err = store.Delete(ctx, patched)
	if fault.Is(err, fault.Gone) {
		return patched, nil // someone else's delete took effect because of our patch
	}
	return patched, err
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
