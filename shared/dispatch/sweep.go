package dispatch

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/state"
)

const (
	// maxPostponed bounds the tasks that a sweep keeps for its end.
	maxPostponed = 10_000
	// noDeadline is for a sweep that has nowhere to keep its place.
	noDeadline = 365 * 24 * time.Hour
)

// sweep is one leg of a sweep. It lists each kind once for all its handlers, and holds one round of objects at a time.
type sweep struct {
	*pass
	// stopAt is when it takes on no more work, provided that it has got somewhere.
	stopAt time.Time
	worked bool
	// confirming is set, between crews, while a round's ordered plans are decided again.
	confirming bool

	mu          sync.Mutex
	place       state.Place // all before it has been taken on
	outcome     Outcome
	postponed   map[Task]int // each with its place in line
	unconfirmed sets.Set[Task]
	closing     bool // the postponed tasks are running
	halted      bool
	progressed  bool
}

// Sweep shows every object in scope to the handlers and does what they decide. It uses no stored state.
func (d *Dispatcher) Sweep(ctx context.Context) Outcome {
	diaries := map[int]*diary{}
	for i := range d.Handlers {
		diaries[i] = &diary{}
	}
	s := d.newSweep(diaries, state.Place{}, time.Now().Add(noDeadline))
	s.sweep(ctx)
	return s.outcome
}

func (d *Dispatcher) newSweep(diaries map[int]*diary, from state.Place, stopAt time.Time) *sweep {
	s := &sweep{pass: d.newPass(diaries), stopAt: stopAt, place: from, postponed: map[Task]int{}, unconfirmed: sets.New[Task]()}
	s.patientUntil, s.review, s.steady.Widens = stopAt, s.mayProceed, d.Writer.Scope.All
	return s
}

// sweep reports whether it reached the end.
func (s *sweep) sweep(ctx context.Context) (finished bool) {
	finished = s.walkAll(ctx)

	last := make([]chore, len(s.postponed))
	for task, place := range s.postponed {
		last[place].Task = task
	}
	s.locked(func() { s.closing = true })
	s.work(ctx, last)

	if ctx.Err() != nil {
		s.outcome.fail(fault.New(fault.Interrupted, "the sweep was stopped before its end"))
	}
	return finished
}

// due returns the tasks that a listed object calls for now.
func (s *sweep) due(obj object.Object) []Task {
	var tasks []Task
	for _, due := range s.Notice(handler.Listed, obj) {
		switch {
		case s.diaries[due.handler] == nil:
		case due.At.After(s.Writer.Now()):
			s.record(Outcome{Later: s.later(due)})
		default:
			tasks = append(tasks, due.Task)
		}
	}
	return tasks
}

// mayProceed puts off a plan that must be confirmed, or that is better left to the end.
func (s *sweep) mayProceed(task Task, decision plan.Plan) bool {
	if decision.Ordered && !s.confirming {
		s.locked(func() { s.unconfirmed.Insert(task) })
		return false
	}
	return s.postpone(task, decision)
}

// postpone keeps for the end of the sweep what its own changes may affect, so that one sweep is enough.
func (s *sweep) postpone(task Task, decision plan.Plan) (proceed bool) {
	var later []Task
	if decision.Provisional {
		later = []Task{task}
	}
	for _, change := range slices.Concat(decision.Stages...) {
		if change.Action != plan.Finish {
			continue
		}
		if result := change.Result(s.Writer.Now()); result != nil {
			later = append(later, s.due(result)...)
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

func (s *sweep) advance(to state.Place) { s.locked(func() { s.place = to }) }

// abandoned reports whether the sweep must end at once.
func (s *sweep) abandoned(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.halted || ctx.Err() != nil
}

// stopped lets even a leg whose time is up get somewhere, so that no deadline can starve the end of the list.
func (s *sweep) stopped(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.halted || ctx.Err() != nil || s.progressed && time.Now().After(s.stopAt)
}

func (s *sweep) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}
