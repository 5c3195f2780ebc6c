package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
)

// Triage is an engine that previews for handlers that run in other processes, and replies with the
// work that it finds for them. It shares their records, so it passes on nothing that backs off or is paused.
//
// Nothing can loop: of a reply, triage acts only on its own unfinished sweep, whose hops are counted.

// passesOn is false for a triage whose handlers only observe. It then reports their plans itself.
func (e *Engine) passesOn() bool { return e.Triage && e.State.Apply }

// passOn notes that the task has planned a change.
func (s *session) passOn(t task, planned handler.Finding, outcome *Outcome) {
	outcome.due = []task{t}
	s.updates[t.handler].notePassedOn(planned)
}

// collectDue keeps a task for the reply. If there are many, or one needs a large listing, the handler must sweep instead.
// It needs the lock.
func (s *sweep) collectDue(outcome Outcome) {
	for _, t := range outcome.due {
		if !slices.Contains(s.passedOn[t.handler], t) && len(s.passedOn[t.handler]) <= event.MaxSubjects {
			s.passedOn[t.handler] = append(s.passedOn[t.handler], t)
		}
		if outcome.listedAll || len(s.passedOn[t.handler]) > event.MaxSubjects {
			s.handedOver.Insert(t.handler)
		}
	}
}

// sweepsFor reports whether the sweep still makes decisions for the handler.
func (s *sweep) sweepsFor(handler int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.updates[handler] != nil && !s.handedOver.Has(handler)
}

// workFor returns what each handler must do.
func (e *Engine) workFor(due []task, handedOver []int) (work []event.HandlerWork) {
	for i, wants := range e.descriptions {
		item := event.HandlerWork{Name: wants.Name, Sweep: slices.Contains(handedOver, i)}
		for _, t := range due {
			if t.handler == i {
				item.Subjects = append(item.Subjects, event.SubjectOf(t.subject))
			}
		}
		if item.Sweep || item.Subjects != nil {
			work = append(work, item)
		}
	}
	return work
}

// handleWork does this process's part of a reply of triage's.
func (e *Engine) handleWork(ctx context.Context, ev *event.Event) (Outcome, error) {
	work, err := event.ParseWork(ev)
	var tasks []task
	var sweeps []int
	for i, wants := range e.descriptions {
		if e.Triage && slices.Contains(work.Unfinished, wants.Name) {
			sweeps = append(sweeps, i)
		}
		mine := slices.IndexFunc(work.Handlers, func(h event.HandlerWork) bool { return h.Name == wants.Name })
		if e.Triage || mine < 0 {
			continue
		}
		if work.Handlers[mine].Sweep {
			sweeps = append(sweeps, i)
		}
		for _, subject := range work.Handlers[mine].Subjects {
			if e.Scope.Contains(subject.Namespace) {
				tasks = append(tasks, task{handler: i, subject: subject.Ref()})
			}
		}
	}
	e.seen(ev, len(tasks)+len(sweeps) > 0)

	var outcome Outcome
	if len(sweeps) > 0 {
		outcome = e.ping(ctx, ev, sweeps)
	}
	outcomes := make([]Outcome, len(tasks))
	var deciding sync.WaitGroup
	for i, t := range tasks {
		deciding.Go(func() { outcomes[i] = e.do(ctx, ev.ID(), t) })
	}
	deciding.Wait()
	for _, other := range outcomes {
		outcome.merge(other)
	}
	return outcome, err
}
