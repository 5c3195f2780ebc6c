// Package writer carries out plans. Nothing else changes users' objects, so
// scope, preview mode and pace are enforced here, once.
package writer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
)

// Store makes writes that hold only if the object still has the header's UID and resourceVersion.
type Store interface {
	Get(ctx context.Context, ref object.Ref) (object.Object, error)
	RemoveFinalizer(ctx context.Context, head *object.Head, finalizer string) (*object.Head, error)
	PrepareDeletion(ctx context.Context, head *object.Head, finalizer string) (*object.Head, error)
	SetCondition(ctx context.Context, head *object.Head, condition metav1.Condition) error
	Delete(ctx context.Context, head *object.Head) error
}

// Writer is how plans are carried out.
type Writer struct {
	// Store is nil for a preview, which then has no means to write.
	Store Store
	Scope object.Scope
	Now   func() time.Time
	// Archive, if set, stores a durable copy of a Workload that a change is about to make vanish.
	Archive func(context.Context, *object.Head) error
}

// Session is a run of related plans, such as one sweep's. They share a pace,
// what has been learned about dead webhooks, and what a preview has planned.
type Session struct {
	Writer
	pacer   *pacer
	breaker breaker
	planned planned
}

// Begin starts a session.
func (w Writer) Begin() *Session { return &Session{Writer: w, pacer: newPacer()} }

// Guard may stop a change, by returning the finding that says why.
type Guard func(context.Context, plan.Change) *plan.Finding

// Apply carries out a plan's stages and returns a finding for each change that
// was reached. It is safe for concurrent use.
func (s *Session) Apply(ctx context.Context, p plan.Plan, guards ...Guard) []plan.Finding {
	var findings []plan.Finding
	for _, stage := range p.Stages {
		results := s.applyStage(ctx, stage, guards)
		findings = append(findings, results...)
		if slices.ContainsFunc(results, func(f plan.Finding) bool { return f.State != plan.Applied && f.State != plan.Planned }) {
			break
		}
	}
	return slices.DeleteFunc(findings, func(f plan.Finding) bool { return f.Cause() == fault.Gone })
}

func (s *Session) applyStage(ctx context.Context, changes []plan.Change, guards []Guard) []plan.Finding {
	results := make([]plan.Finding, len(changes))
	var writes sync.WaitGroup
	for i, change := range changes {
		switch stopped := s.check(ctx, change, guards); {
		case stopped != nil:
			results[i] = *stopped
		case s.Store == nil:
			s.planned.add(change)
			results[i] = change.Finding(plan.Planned)
		default:
			s.pacer.enter()
			writes.Go(func() {
				err := s.write(ctx, change)
				s.pacer.leave(fault.CauseOf(err))
				if results[i] = change.Finding(plan.Applied); err != nil {
					results[i] = change.Blocked(fault.Of(err))
				}
			})
		}
	}
	writes.Wait()
	return results
}

func (s *Session) check(ctx context.Context, change plan.Change, guards []Guard) *plan.Finding {
	if !s.Scope.Contains(change.Target.Header().Namespace) {
		return new(change.Blocked(fault.New(fault.Forbidden, "epilog is limited to %s", s.Scope)))
	}
	for _, guard := range guards {
		if stopped := guard(ctx, change); stopped != nil {
			return stopped
		}
	}
	return nil
}

func (s *Session) write(ctx context.Context, change plan.Change) error {
	if err := s.confirm(ctx, change.Witness); err != nil {
		return err
	}
	if err := s.archive(ctx, change); err != nil {
		return err
	}
	// A write that has begun is seen through, so that it is reported as what it was.
	if err := ctx.Err(); err != nil {
		return fault.New(fault.Interrupted, "stopped before the change was made")
	}
	ctx = context.WithoutCancel(ctx)

	head := change.Target.Header()
	switch change.Action {
	case plan.Release:
		return s.breaker.try(head, plan.Release, func() error {
			_, err := s.Store.RemoveFinalizer(ctx, head, change.Finalizer)
			return err
		})
	case plan.Finish:
		return s.finish(ctx, head, change.Why)
	case plan.Delete:
		return s.delete(ctx, head, change.Finalizer)
	default:
		return fault.New(fault.Invalid, "%q is not an action", change.Action)
	}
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

func (s *Session) finish(ctx context.Context, head *object.Head, why plan.Why) error {
	return s.breaker.try(head, plan.Finish, func() error {
		return s.Store.SetCondition(ctx, head, metav1.Condition{
			Type: object.FinishedCondition, Status: metav1.ConditionTrue, Reason: why.Reason, Message: why.Message,
			ObservedGeneration: head.Generation, LastTransitionTime: metav1.NewTime(s.Now()),
		})
	})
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
