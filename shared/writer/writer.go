// Package writer carries out plans. Nothing else changes users' objects, so
// scope, preview mode and pace are enforced here, once.
package writer

import (
	"context"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
)

// Store makes writes that hold only if the object still has the header's UID and resourceVersion.
type Store interface {
	Get(ctx context.Context, ref object.Ref) (object.Object, error)
	RemoveFinalizer(ctx context.Context, head *object.Head, finalizer string) (*object.Head, error)
	PrepareDeletion(ctx context.Context, head *object.Head, finalizer string) (*object.Head, error)
	SetCondition(ctx context.Context, w *object.Workload, condition metav1.Condition) (*object.Head, error)
	Delete(ctx context.Context, head *object.Head) error
}

// JobStore is a Store that can also run Jobs.
type JobStore interface {
	CreatePod(ctx context.Context, pod *corev1.Pod) error
	// TryPod is a dry run of CreatePod.
	TryPod(ctx context.Context, pod *corev1.Pod) error
	// EditPod also removes the finalizer, unless that is "".
	EditPod(ctx context.Context, pod *object.Pod, edit plan.PodEdit, finalizer string) (*object.Head, error)
	UpdateJobStatus(ctx context.Context, job *batchv1.Job) error
}

// Brake limits how many changes are made.
type Brake interface {
	// Admit stops the change by returning the finding that says why, or else counts it.
	Admit(ctx context.Context, change plan.Change) *plan.Finding
	// Refund takes back the count of a change that was certainly not made.
	Refund(ctx context.Context, change plan.Change)
}

// Writer is how plans are carried out.
type Writer struct {
	// Store is nil for a preview, which then has no means to write.
	Store Store
	Scope object.Scope
	Now   func() time.Time
	// Brakes are asked, in order, about each change that nothing else has stopped.
	Brakes []Brake
	// Archive, if set, stores a durable copy of a Workload that a change is about to make vanish.
	Archive func(context.Context, *object.Head) error
	// DryRun, if set, is asked before a Workload is archived for a change that may well be refused.
	DryRun Store
	// Limiter is shared by all sessions of a process. If it is nil, each has its own.
	Limiter *Limiter
	// Collecting, if set, is told of each object that is about to be patched and then deleted. It returns what to call if that fails.
	Collecting func(types.UID) (failed func())
}

// Session is a run of related plans, such as one sweep's. They share what a preview has planned.
type Session struct {
	Writer
	planned planned
}

// Begin starts a session.
func (w Writer) Begin() *Session {
	if w.Limiter == nil {
		w.Limiter = NewLimiter()
	}
	return &Session{Writer: w}
}

// Guard may stop a change, by returning the finding that says why.
type Guard func(context.Context, plan.Change) *plan.Finding

// Apply carries out a plan's stages and returns a finding for each change that
// was reached. It is safe for concurrent use.
func (s *Session) Apply(ctx context.Context, p plan.Plan, guards ...Guard) []plan.Finding {
	if s.Store == nil {
		p.Stages = s.planned.withoutRepeats(p.Stages)
	}
	var findings []plan.Finding
	written := map[types.UID]object.Object{}
	for _, stage := range p.Stages {
		// A later stage is pinned to what an earlier one left of the same object.
		stage = slices.Clone(stage)
		for i, change := range stage {
			if result := written[change.Target.Header().UID]; result != nil {
				stage[i].Target = result
			}
		}
		succeeded := true
		for _, r := range s.applyStage(ctx, stage, guards, p.Patient || len(findings) > 0) {
			findings, written[r.finding.UID] = append(findings, r.finding), r.object
			succeeded = succeeded && (r.finding.State == plan.Applied || r.finding.State == plan.Planned)
		}
		if !succeeded {
			break
		}
	}
	return slices.DeleteFunc(findings, func(f plan.Finding) bool { return f.Cause() == fault.Gone })
}

// result is what became of a change, and of its object if that was changed and is still there.
type result struct {
	finding plan.Finding
	object  object.Object
}

// applyStage gives way to other work only at a plan's first change. A plan that has begun is seen through.
func (s *Session) applyStage(ctx context.Context, changes []plan.Change, guards []Guard, patient bool) []result {
	results := make([]result, len(changes))
	var writes sync.WaitGroup
	for i, change := range changes {
		if stopped := s.check(ctx, change, guards); stopped != nil {
			results[i].finding = *stopped
			continue
		}
		if s.Store == nil {
			results[i] = s.plan(ctx, change)
			continue
		}
		turn, err := s.Limiter.acquire(ctx, routeOf(change), patient || i > 0)
		switch {
		case fault.Is(err, fault.Deferred):
			return []result{{finding: change.Deferred(fault.Of(err))}}
		case err != nil:
			results[i].finding = change.Blocked(fault.Of(err))
		case len(changes) == 1:
			results[i] = s.apply(ctx, change, turn)
		default:
			writes.Go(func() { results[i] = s.apply(ctx, change, turn) })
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

// admit asks the brakes, and returns the finding of the first that stops the change.
func (s *Session) admit(ctx context.Context, change plan.Change) *plan.Finding {
	for i, brake := range s.Brakes {
		if stopped := brake.Admit(ctx, change); stopped != nil {
			refund(ctx, change, s.Brakes[:i])
			return stopped
		}
	}
	return nil
}

func refund(ctx context.Context, change plan.Change, brakes []Brake) {
	for _, brake := range brakes {
		brake.Refund(ctx, change)
	}
}

func (s *Session) plan(ctx context.Context, change plan.Change) result {
	if stopped := s.admit(ctx, change); stopped != nil {
		return result{finding: *stopped}
	}
	s.planned.add(change)
	return result{change.Finding(plan.Planned), change.Result(s.Now())}
}

// apply asks the brakes in the change's own turn, so that a pause stops what is still in line.
func (s *Session) apply(ctx context.Context, change plan.Change, turn *turn) result {
	if stopped := s.admit(ctx, change); stopped != nil {
		turn.cancel()
		return result{finding: *stopped}
	}
	failed := func() {}
	if target := change.Target.Header(); s.Collecting != nil && change.Action == plan.Delete && target.Holds(change.Finalizer) {
		failed = s.Collecting(target.UID)
	}
	head, err := s.write(ctx, change, !turn.proven || change.FailedBefore)
	turn.release(err)
	if err == nil {
		changed := change.Result(s.Now())
		if changed != nil {
			changed.Header().ResourceVersion = head.ResourceVersion
		}
		return result{change.Finding(plan.Applied), changed}
	}

	failed()
	finding := change.Blocked(fault.Of(err))
	written := head != nil && head.ResourceVersion != change.Target.Header().ResourceVersion
	if written {
		finding = change.HalfMade(fault.Of(err), head)
	}
	// Without an answer, the write may have been made.
	if cause := fault.CauseOf(err); !written && cause != fault.Unreachable && cause != fault.ServerError {
		refund(ctx, change, s.Brakes)
	}
	return result{finding: finding}
}
