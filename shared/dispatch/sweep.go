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
)

const (
	// sweepWorkers leaves room for healthy namespaces while slow ones keep their share of workers waiting.
	sweepWorkers = 64
	// maxPostponed bounds the tasks that a sweep keeps for its end.
	maxPostponed = 10_000
	// noDeadline is for a sweep that has nowhere to keep its cursor.
	noDeadline = 365 * 24 * time.Hour
)

// sweep is the part of a sweep that one request does. It lists each kind once for all its handlers.
type sweep struct {
	*pass
	workers errgroup.Group
	// worked says that a batch has been started.
	worked bool

	mu sync.Mutex
	// stopAt is when it takes on no more work, provided that it has got somewhere.
	stopAt             time.Time
	progressed, halted bool
	// listed is how far the listing has got, and open the tasks before there that are not done, in order.
	listed state.Place
	open   []*listedTask
	// unconfirmed are decided again with the next batch, and the others at the end.
	unconfirmed       []*listedTask
	provisional, slow []*listedTask
	postponed         map[Task]bool
	// passedOver says that the time ran out before the slow tasks were done.
	passedOver bool
	outcome    Outcome
}

// listedTask is a task, the listed object that called for it, and the cursor just before that object.
type listedTask struct {
	Task
	listed object.Object
	before state.Place
	// confirming is set for its second decision, and final once it may be put off no further.
	confirming, final bool
	done              bool
}

// Sweep shows every object in scope to the handlers and does what they decide. It uses no stored state.
func (d *Dispatcher) Sweep(ctx context.Context) Outcome {
	updates := map[int]*recordUpdate{}
	for i := range d.Handlers {
		updates[i] = &recordUpdate{}
	}
	s := d.newSweep(updates, state.Place{}, time.Now().Add(noDeadline))
	s.sweep(ctx)
	return s.outcome
}

func (d *Dispatcher) newSweep(updates map[int]*recordUpdate, from state.Place, stopAt time.Time) *sweep {
	s := &sweep{pass: d.newPass(updates), stopAt: stopAt, listed: from, postponed: map[Task]bool{}}
	s.patientUntil, s.steady.Widens = stopAt, d.Writer.Scope.All
	s.workers.SetLimit(sweepWorkers)
	return s
}

// sweep reports whether it reached the end.
func (s *sweep) sweep(ctx context.Context) (finished bool) {
	finished = s.listAll(ctx)
	s.finishPostponed(ctx)
	if ctx.Err() != nil {
		s.outcome.fail(fault.New(fault.Interrupted, "the sweep was stopped before its end"))
	}
	return finished && len(s.open) == 0
}

// finishPostponed does the provisional tasks even if the time is up, because the cursor has passed them.
func (s *sweep) finishPostponed(ctx context.Context) {
	s.drain(ctx)
	provisional, slow := s.provisional, s.slow
	for _, t := range slices.Concat(provisional, slow) {
		t.final = true
	}
	for batch := range slices.Chunk(slow, batchSize) {
		if s.startBatch(ctx, batch) < len(batch) {
			s.locked(func() { s.passedOver = true })
		}
	}
	s.drain(ctx)
	for batch := range slices.Chunk(provisional, batchSize) {
		s.startAll(ctx, batch, s.Source.View())
	}
	s.drain(ctx)
}

// startBatch starts tasks that share a view, and returns how many it started before it had to stop.
func (s *sweep) startBatch(ctx context.Context, batch []*listedTask) (started int) {
	unconfirmed := s.takeUnconfirmed()
	shared := s.Source.View()
	s.startAll(ctx, unconfirmed, shared)
	for i, t := range batch {
		// The cursor lies between two objects, so an object's tasks go together.
		if (i == 0 || t.listed == nil || t.listed != batch[i-1].listed) && s.stopped(ctx) {
			return i
		}
		s.start(ctx, t, shared)
		s.locked(func() { s.progressed = true })
	}
	return len(batch)
}

func (s *sweep) startAll(ctx context.Context, tasks []*listedTask, shared view.View) {
	for _, t := range tasks {
		if !s.abandoned(ctx) {
			s.start(ctx, t, shared)
		}
	}
}

// drain waits for the tasks that were started, and for their second decisions.
func (s *sweep) drain(ctx context.Context) {
	for {
		_ = s.workers.Wait() // failures are in the outcome
		unconfirmed := s.takeUnconfirmed()
		if len(unconfirmed) == 0 {
			return
		}
		s.startAll(ctx, unconfirmed, s.Source.View())
	}
}

func (s *sweep) takeUnconfirmed() (tasks []*listedTask) {
	s.locked(func() { tasks, s.unconfirmed = s.unconfirmed, nil })
	return tasks
}

func (s *sweep) start(ctx context.Context, t *listedTask, shared view.View) {
	if t.listed != nil {
		shared = view.Knowing(shared, t.listed)
	}
	do := func() error {
		unconfirmed := false
		outcome := s.turns.Take(t.Task, func() Outcome {
			return s.run(ctx, t.Task, shared, func(decision *plan.Plan) bool {
				unconfirmed = decision.Ordered && !t.confirming
				return !unconfirmed && s.review(t, decision)
			})
		})
		s.settle(t, outcome, unconfirmed)
		return nil
	}
	if s.Serial {
		_ = do()
	} else {
		s.workers.Go(do)
	}
}

// review keeps for the end of the sweep what its own changes may affect, so that one sweep is enough.
func (s *sweep) review(t *listedTask, decision *plan.Plan) (proceed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.final || len(s.provisional)+len(s.slow) >= maxPostponed {
		decision.Patient = true
		return true
	}
	if decision.Provisional {
		s.postpone(t.Task)
	}
	return !decision.Provisional
}

// postpone needs the lock.
func (s *sweep) postpone(task Task) {
	if !s.postponed[task] && len(s.provisional)+len(s.slow) < maxPostponed {
		s.postponed[task] = true
		s.provisional = append(s.provisional, &listedTask{Task: task})
	}
}

// settle notes what became of a task, and moves the cursor past those that are done.
func (s *sweep) settle(t *listedTask, outcome Outcome, unconfirmed bool) {
	s.record(outcome)
	var later []Task
	for _, finished := range outcome.finished {
		later = append(later, s.due(finished)...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, task := range later {
		s.postpone(task)
	}
	switch {
	case unconfirmed:
		t.confirming = true
		s.unconfirmed = append(s.unconfirmed, t)
		return
	case outcome.deferred:
		s.slow = append(s.slow, &listedTask{Task: t.Task, listed: t.listed})
	case outcome.Retry != nil && (pushedBack(outcome.Retry.Cause) || outcome.Retry.Cause == fault.Interrupted):
		return // whoever carries the sweep on begins with it
	}
	t.done = true
	for len(s.open) > 0 && s.open[0].done {
		s.open[0] = nil // so that its object can be freed
		s.open = s.open[1:]
	}
}

// cursor returns the place before which all work is done.
func (s *sweep) cursor() state.Place {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.open) > 0 {
		return s.open[0].before
	}
	return s.listed
}

// due returns the tasks that a listed object calls for now.
func (s *sweep) due(obj object.Object) []Task {
	var tasks []Task
	for _, due := range s.Notice(handler.Listed, obj) {
		switch {
		case s.updates[due.handler] == nil:
		case due.At.After(s.Writer.Now()):
			s.record(Outcome{Later: s.later(due)})
		default:
			tasks = append(tasks, due.Task)
		}
	}
	return tasks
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

// abandoned reports whether the sweep must end at once.
func (s *sweep) abandoned(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.halted || ctx.Err() != nil
}

// stopped lets even a sweep whose time is up get somewhere, so that no deadline can starve the end of the list.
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
