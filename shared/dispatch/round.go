package dispatch

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/shared/writer"
)

// chore is a task, the listed object that called for it, and the place just before that object.
type chore struct {
	Task
	listed object.Object
	place  state.Place
}

// work does one round, and reports whether it took on all of it. Its view is newer than the listed objects.
func (s *sweep) work(ctx context.Context, round []chore) (all bool) {
	// Where a listing alone uses up the time, each one must still buy more than one object.
	if soonest := time.Now().Add(s.SweepDeadline / 3); !s.worked && len(round) > 0 && soonest.After(s.stopAt) {
		s.locked(func() { s.stopAt = soonest })
	}
	s.worked = s.worked || len(round) > 0

	all = s.takeOn(ctx, round)
	s.confirm(ctx, round)
	return all
}

func (s *sweep) takeOn(ctx context.Context, round []chore) (all bool) {
	crew := s.newCrew()
	defer crew.wait()
	for i, c := range round {
		if c.listed != nil {
			s.advance(c.place)
		}
		// A place lies between two objects, so an object's tasks go together.
		if (i == 0 || c.listed == nil || c.listed != round[i-1].listed) && s.stopped(ctx) {
			return false
		}
		crew.start(ctx, c)
		s.locked(func() { s.progressed = true })
	}
	return true
}

// confirm decides again what needs listings that are newer than its first decision.
// The sweep's place has passed these chores, so they are done even if the time is up.
func (s *sweep) confirm(ctx context.Context, round []chore) {
	if len(s.unconfirmed) == 0 {
		return
	}
	s.confirming = true
	crew := s.newCrew()
	for _, c := range round {
		if s.unconfirmed.Has(c.Task) && !s.abandoned(ctx) {
			crew.start(ctx, c)
		}
	}
	crew.wait()
	s.confirming = false
	s.unconfirmed.Clear()
}

// crew does chores several at a time, on one view.
type crew struct {
	*sweep
	shared  view.View
	workers errgroup.Group
}

func (s *sweep) newCrew() *crew {
	c := &crew{sweep: s, shared: s.Source.View()}
	c.workers.SetLimit(writer.MaxConcurrency)
	return c
}

func (c *crew) start(ctx context.Context, next chore) {
	v := c.shared
	if next.listed != nil {
		v = view.Knowing(v, next.listed)
	}
	if c.Serial {
		c.record(c.run(ctx, next.Task, v))
		return
	}
	c.workers.Go(func() error {
		c.record(c.turns.Take(next.Task, func() Outcome { return c.run(ctx, next.Task, v) }))
		return nil
	})
}

func (c *crew) wait() { _ = c.workers.Wait() } // failures are in the outcome
