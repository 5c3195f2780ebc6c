package dispatch

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/shared/writer"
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

	mu         sync.Mutex
	place      state.Place // all before it has been taken on
	outcome    Outcome
	postponed  map[Task]int // each with its place in line
	closing    bool         // the postponed tasks are running
	halted     bool
	progressed bool
}

// chore is a task, the listed object that called for it, and the place just before that object.
type chore struct {
	Task
	listed object.Object
	place  state.Place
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
	s := &sweep{pass: d.newPass(diaries), stopAt: stopAt, place: from, postponed: map[Task]int{}}
	s.patientUntil, s.review, s.steady.Widens = stopAt, s.postpone, d.Writer.Scope.All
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

// work does one round, and reports whether it took on all of it. Its view is newer than the listed objects.
func (s *sweep) work(ctx context.Context, round []chore) (all bool) {
	// Where a listing alone uses up the time, each one must still buy more than one object.
	if soonest := time.Now().Add(s.SweepDeadline / 3); !s.worked && len(round) > 0 && soonest.After(s.stopAt) {
		s.locked(func() { s.stopAt = soonest })
	}
	s.worked = s.worked || len(round) > 0

	shared := s.Source.View()
	var workers errgroup.Group
	defer workers.Wait() //nolint:errcheck // failures are in the outcome
	workers.SetLimit(writer.MaxConcurrency)
	for i, c := range round {
		v := shared
		if c.listed != nil {
			v = view.Knowing(shared, c.listed)
			s.advance(c.place)
		}
		// A place lies between two objects, so an object's tasks go together.
		if (i == 0 || c.listed == nil || c.listed != round[i-1].listed) && s.stopped(ctx) {
			return false
		}
		if s.Serial {
			s.record(s.run(ctx, c.Task, v))
		} else {
			workers.Go(func() error {
				s.record(s.turns.Take(c.Task, func() Outcome { return s.run(ctx, c.Task, v) }))
				return nil
			})
		}
		s.locked(func() { s.progressed = true })
	}
	return true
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
