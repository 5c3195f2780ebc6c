// Package replay runs the real handlers over recorded events, on the events' own clock, without a cluster.
package replay

import (
	"context"
	"time"

	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
)

const (
	// SweepEvent is the event named by what a scheduled sweep finds.
	SweepEvent = "sweep"

	// Sweeps may look at this many objects, and at one more for each event. So a short
	// recording gets every sweep in full, and a long one takes time in proportion to its length.
	firstAllowance = 200_000
)

// Replay is a timeline in the making. It is not safe for concurrent use.
type Replay struct {
	// References counts the events that named an object without carrying it, and Objects those that carried one.
	References, Objects int

	dispatcher *dispatch.Dispatcher
	world      *world
	sweepEvery time.Duration
	nextSweep  time.Time
	changed    bool
	allowance  int
	timers     timers
	// closing is set for the last sweep, which also says what is left alone.
	closing bool
}

// New returns a replay that reports each change once, as planned. It takes the handlers, scope and Report from config.
func New(config dispatch.Config, sweepEvery time.Duration) *Replay {
	r := &Replay{world: newWorld(), sweepEvery: sweepEvery, allowance: firstAllowance, timers: timers{due: map[object.Ref][]dispatch.Due{}}}
	report := config.Report
	config.Source, config.Writer.Store, config.Writer.Now = r.world, r.world, func() time.Time { return r.world.now }
	config.Serial, config.Wake = true, r.timers.set
	config.Report = func(finding plan.Finding) {
		if finding.State == plan.Applied {
			finding.State = plan.Planned
			r.changed = true
		}
		if finding.State == plan.Planned || r.closing {
			report(finding)
		}
	}
	r.dispatcher = dispatch.New(config)
	return r
}

// Seed adds an object that was there before the first event.
func (r *Replay) Seed(obj object.Object) {
	r.world.observe(obj, false, time.Time{})
	r.changed = true
	r.allowance++
}

// Feed moves the clock on to the event's time and handles the event. An error means that the event is unusable.
func (r *Replay) Feed(ctx context.Context, e *event.Event) error {
	hint, aboutObject, err := event.ParseHint(e)
	if err != nil {
		return err
	}
	var obj object.Object
	if aboutObject && (hint.Ref.Namespace == "" || r.dispatcher.Writer.Scope.Contains(hint.Ref.Namespace)) {
		obj, err = hint.Payload()
		if err != nil {
			return err
		}
		if obj == nil {
			r.References++
		}
	}
	at := e.Time()
	if at.IsZero() && obj != nil {
		at = object.LastTransition(obj) // the event was sent no earlier
	}
	r.Advance(ctx, at)
	ctx = dispatch.WithEvent(ctx, e.ID())
	if e.Type() == event.PingType {
		r.sweep(ctx)
	}
	if obj == nil {
		return nil
	}

	r.Objects++
	if !r.world.observe(obj, hint.How == handler.Deleted, at) {
		return nil
	}
	r.allowance++
	if r.changed = true; hint.How == handler.Deleted {
		delete(r.timers.due, hint.Ref)
	}
	for _, task := range r.dispatcher.Notice(hint.How, obj) {
		r.dispatcher.Do(ctx, task)
	}
	return nil
}

// Advance runs the sweeps that fall due up to that time. The clock never goes back.
func (r *Replay) Advance(ctx context.Context, to time.Time) {
	if !to.After(r.world.now) {
		return
	}
	if r.world.now.IsZero() {
		r.nextSweep = to // epilog sweeps when it starts
	}
	for ; !r.nextSweep.After(to) && ctx.Err() == nil; r.nextSweep = r.nextSweep.Add(r.sweepEvery) {
		r.world.now = r.nextSweep
		if r.sweep(dispatch.WithEvent(ctx, SweepEvent)); !r.worthListing() {
			// Nothing happens until the next timer or event, however far off that is.
			idle := r.timers.earliestOr(to).Sub(r.nextSweep) - 1
			r.nextSweep = r.nextSweep.Add(max(idle, 0).Truncate(r.sweepEvery))
		}
	}
	r.world.now = to
}

// Close runs a last sweep at the clock's time, and returns that time. It is zero if no event had one.
func (r *Replay) Close(ctx context.Context) time.Time {
	r.closing = true
	r.dispatcher.Sweep(dispatch.WithEvent(ctx, SweepEvent))
	return r.world.now
}

func (r *Replay) worthListing() bool { return r.changed && r.allowance >= r.world.history.alive() }

func (r *Replay) sweep(ctx context.Context) {
	if r.worthListing() {
		r.changed, r.allowance = false, r.allowance-r.world.history.alive()
		r.dispatcher.Sweep(ctx)
	}
	for _, due := range r.timers.take(r.world.now) {
		r.dispatcher.Do(ctx, due)
	}
}
