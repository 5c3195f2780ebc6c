package dispatch

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/shared/writer"
)

const (
	// roundSize is how many tasks share one view.
	roundSize = 500
	// maxPostponed bounds the tasks that a sweep keeps for its end.
	maxPostponed = 10_000
)

// sweep lists each kind once for all handlers, and holds one round of objects at a time.
type sweep struct {
	*pass

	mu        sync.Mutex
	outcome   Outcome
	postponed map[Task]int // each with its place in line
	closing   bool         // the postponed tasks are running
	halted    bool
}

// chore is a task, and the listed object that called for it.
type chore struct {
	Task
	listed object.Object
}

// Sweep shows every object in scope to the handlers and does what they decide.
func (d *Dispatcher) Sweep(ctx context.Context) Outcome {
	s := &sweep{pass: d.newPass(), postponed: map[Task]int{}}
	s.patient, s.review = true, s.postpone
	for _, kind := range d.sweptKinds() {
		listed := 0
		for _, namespace := range d.Writer.Scope.Parts() {
			s.walk(ctx, kind, namespace, &listed)
		}
	}
	s.closing = true
	last := make([]chore, len(s.postponed))
	for task, place := range s.postponed {
		last[place].Task = task
	}
	s.work(ctx, last)
	if ctx.Err() != nil {
		s.outcome.fail(fault.New(fault.Interrupted, "the sweep was stopped before its end"))
	}
	return s.outcome
}

// sweptKinds puts pods first, because their Workloads wait for them.
func (d *Dispatcher) sweptKinds() []schema.GroupKind {
	return slices.DeleteFunc([]schema.GroupKind{object.PodKind, object.JobKind, object.WorkloadKind}, func(kind schema.GroupKind) bool {
		return !slices.ContainsFunc(d.descriptions, func(h handler.Description) bool { return slices.Contains(h.Sweeps, kind) })
	})
}

func (s *sweep) walk(ctx context.Context, kind schema.GroupKind, namespace string, listed *int) {
	var (
		round []chore
		sets  setsSeen
	)
	for token := ""; !s.stopped(ctx); {
		page, err := s.list(ctx, kind, namespace, token)
		if err != nil {
			s.listFailed(kind, err)
			break
		}
		for _, obj := range page.Objects {
			for _, task := range s.due(obj) {
				if task.subject == obj.Header().Ref() || sets.first(task) {
					round = append(round, chore{task, obj})
				}
			}
			if len(round) >= roundSize {
				s.work(ctx, round)
				round = nil
			}
		}
		if *listed += len(page.Objects); s.Progress != nil {
			s.Progress(kind, *listed)
		}
		if token = page.Next; token == "" {
			break
		}
	}
	s.work(ctx, round)
}

func (s *sweep) list(ctx context.Context, kind schema.GroupKind, namespace, token string) (view.Page, error) {
	for attempt := 1; ; attempt++ {
		page, err := s.Source.List(ctx, kind, namespace, token)
		if !pushedBack(fault.CauseOf(err)) || attempt == maxAttempts || !pause(ctx, fault.Of(err)) {
			return page, err
		}
	}
}

func (s *sweep) listFailed(kind schema.GroupKind, err error) {
	var outcome Outcome
	if fault.Is(err, fault.NotServed) {
		outcome.NotServed = []schema.GroupKind{kind}
	} else {
		outcome.fail(fmt.Errorf("list %ss: %w", kind.Kind, err))
	}
	s.record(outcome)
}

// due returns the tasks that a listed object calls for now.
func (s *sweep) due(obj object.Object) []Task {
	var tasks []Task
	for _, due := range s.notice(handler.Listed, obj) {
		if due.At.After(s.Writer.Now()) {
			s.record(Outcome{Later: s.later(due)})
		} else {
			tasks = append(tasks, due.Task)
		}
	}
	return tasks
}

// work does one round. Its view is newer than every object that was listed for it.
func (s *sweep) work(ctx context.Context, round []chore) {
	shared := s.Source.View()
	var workers errgroup.Group
	if workers.SetLimit(writer.MaxConcurrency); s.Serial {
		workers.SetLimit(1)
	}
	for _, c := range round {
		if s.stopped(ctx) {
			break
		}
		workers.Go(func() error {
			v := shared
			if c.listed != nil {
				v = view.Knowing(shared, c.listed)
			}
			s.record(s.turns.take(c.Task, false, func() Outcome { return s.run(ctx, c.Task, v) }))
			return nil
		})
	}
	_ = workers.Wait() // failures are in the outcome
}

// postpone keeps for the end of the sweep what its own changes may affect, so that one sweep is enough.
func (s *sweep) postpone(task Task, decision plan.Plan) (proceed bool) {
	var later []Task
	if decision.Provisional {
		later = []Task{task}
	}
	for _, change := range slices.Concat(decision.Stages...) {
		if change.Action == plan.Finish {
			later = append(later, s.due(change.Result(s.Writer.Now()))...)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing || len(s.postponed)+len(later) > maxPostponed {
		return true
	}
	for _, task := range later {
		if _, queued := s.postponed[task]; !queued {
			s.postponed[task] = len(s.postponed)
		}
	}
	return !decision.Provisional
}

func (s *sweep) record(outcome Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outcome.merge(outcome)
	// Push-back that outlasted every attempt would meet the remaining objects too.
	if outcome.Retry != nil && pushedBack(outcome.Retry.Cause) {
		s.halted = true
		s.outcome.fail(fmt.Errorf("the sweep stopped early: %w", outcome.Retry))
	}
}

func (s *sweep) stopped(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.halted || ctx.Err() != nil
}

// setsSeen tells a set's first member from the rest. Listings are ordered by namespace, so it holds one at a time.
type setsSeen struct {
	namespace string
	tasks     map[Task]struct{}
}

func (s *setsSeen) first(task Task) bool {
	if s.tasks == nil || s.namespace != task.subject.Namespace {
		*s = setsSeen{namespace: task.subject.Namespace, tasks: map[Task]struct{}{}}
	}
	_, seen := s.tasks[task]
	s.tasks[task] = struct{}{}
	return !seen
}
