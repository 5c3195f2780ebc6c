package dispatch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cloudevents/sdk-go/v2/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/state"
)

const (
	// MaxHops is how often one ping may come back as a reply. A Broker allows 254.
	MaxHops = 200

	// A claim on a sweep is renewed, and its place stored, well before it runs out.
	claimFor   = 15 * time.Second
	renewEvery = claimFor / 3

	// workShare is the part of the deadline in which new work starts. The rest is for finishing it.
	workShare = 0.8
)

// ping runs one leg of a sweep for each handler that is free to, and replies if there is more to do.
func (d *Dispatcher) ping(ctx context.Context, e *event.Event) Outcome {
	if d.State == nil {
		return d.Sweep(ctx)
	}
	stopAt := time.Now().Add(time.Duration(workShare * float64(d.SweepDeadline)))
	holder := string(uuid.NewUUID())

	// Handlers at the same place, as they nearly always are, share their listings.
	var outcome Outcome
	var unfinished []string
	for waiting := d.allHandlers(); len(waiting) > 0 && ctx.Err() == nil; {
		var l leg
		l, waiting = d.claim(ctx, waiting, holder, e, &outcome)
		unfinished = append(unfinished, l.run(ctx, stopAt, &outcome)...)
	}

	hop, _ := types.ToInteger(e.Extensions()["hop"]) // a ping has none
	if hop = max(hop, 0); len(unfinished) > 0 && hop < MaxHops && ctx.Err() == nil {
		handlers := strings.Join(unfinished, ",")
		outcome.Reply = new(event.New(event.ContinueType, "epilog.dev/"+handlers, d.Writer.Now()))
		outcome.Reply.SetExtension("handler", handlers)
		outcome.Reply.SetExtension("hop", strconv.Itoa(int(hop)+1))
		outcome.Retry = nil // what failed is behind the sweep's place
	}
	// Objects that back off alone are no reason for the sender to have everything listed again.
	if outcome.Retry != nil && outcome.Err == nil && !outcome.Retry.Cause.ClusterWide() {
		outcome.SweepAgainIn, outcome.Retry = max(outcome.Retry.RetryAfter, time.Second), nil
	}
	return outcome
}

// MidSweep reports whether a ping would carry on an earlier sweep, and so pass over what lies before its place.
func (d *Dispatcher) MidSweep(ctx context.Context) bool {
	return d.State != nil && slices.ContainsFunc(d.descriptions, func(h handler.Description) bool {
		return d.State.Load(ctx, h.Name).Sweep.Unfinished()
	})
}

func (d *Dispatcher) allHandlers() []int {
	all := make([]int, len(d.Handlers))
	for i := range all {
		all[i] = i
	}
	return all
}

// leg is the handlers whose sweep this process has claimed, all from one place.
type leg struct {
	*Dispatcher
	holder  string
	from    state.Place
	updates map[int]*recordUpdate
}

// claim takes the sweeps that are free. It returns the handlers that are free but at another place.
func (d *Dispatcher) claim(ctx context.Context, handlers []int, holder string, e *event.Event, outcome *Outcome) (l leg, elsewhere []int) {
	l = leg{Dispatcher: d, holder: holder, updates: map[int]*recordUpdate{}}
	for _, i := range handlers {
		var now time.Time
		free := func(r *state.Record) bool {
			remaining := r.Sweep.HeldUntil.Sub(now)
			unclaimed := remaining <= 0 || remaining > 10*claimFor // so far ahead, a clock was wrong
			// A sender brings an event again only when it has lost the process that it gave it to.
			redelivered := r.Sweep.Event == eventKeyOf(e)
			return (unclaimed || redelivered) && r.Backoff.Holds(now) == nil && (e.Type() == event.PingType || r.Sweep.Unfinished())
		}
		record := d.State.Update(ctx, d.descriptions[i].Name, func(r *state.Record) {
			now = d.Writer.Now() // only after the read, which may be what sets the clock
			if free(r) && (len(l.updates) == 0 || r.Sweep.Place == l.from) {
				if !r.Sweep.Unfinished() {
					r.Sweep.Began = now
				}
				r.Sweep.Holder, r.Sweep.HeldUntil, r.Sweep.Event = holder, now.Add(claimFor), eventKeyOf(e)
			}
		})
		switch {
		case record.Sweep.Holder == holder:
			l.from, l.updates[i] = record.Sweep.Place, &recordUpdate{before: record}
		case free(&record):
			elsewhere = append(elsewhere, i)
		case record.Sweep.HeldUntil.After(now):
			outcome.Busy = record.Sweep.HeldUntil
		default:
			outcome.backOff(record.Backoff.Holds(now))
		}
	}
	return l, elsewhere
}

// eventKeyOf identifies an event in a few bytes, however long its sender made its attributes.
func eventKeyOf(e *event.Event) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(e.Source()+" "+e.ID())))
}

// run sweeps until stopAt, stores what came of it, and returns the handlers that can go on at once.
func (l leg) run(ctx context.Context, stopAt time.Time, outcome *Outcome) (unfinished []string) {
	if len(l.updates) == 0 {
		return nil
	}
	s := l.newSweep(l.updates, l.from, stopAt)
	finished := func() bool {
		defer l.renew(ctx, s)()
		return s.sweep(ctx)
	}()
	outcome.merge(s.outcome)

	for _, i := range slices.Sorted(maps.Keys(l.updates)) {
		name, update, now := l.descriptions[i].Name, l.updates[i], l.Writer.Now()
		update.succeeded = update.succeeded || finished && update.clusterFailure == nil
		record := l.State.Update(ctx, name, func(r *state.Record) {
			update.applyTo(r, now)
			if r.Sweep.Holder == l.holder {
				r.Sweep.Repeat = r.Sweep.Repeat || s.passedOver
				closeLeg(r, update, s.cursor(), finished, now)
			}
		})
		update.tellWaits(outcome, record, now)
		if record.Backoff.Holds(now) == nil && (!finished || record.Sweep.Unfinished() && record.Sweep.Holder == "") && !s.halted {
			unfinished = append(unfinished, name)
		}
	}
	return unfinished
}

func closeLeg(r *state.Record, update *recordUpdate, place state.Place, finished bool, now time.Time) {
	r.Sweep.SoFar.Add(update.summary)
	r.Sweep.Partial = r.Sweep.Partial || update.partial
	r.Sweep.Place, r.Sweep.Holder, r.Sweep.HeldUntil, r.Sweep.Event = place, "", time.Time{}, ""
	if !finished {
		return
	}
	if !r.Sweep.Partial {
		r.LastSweep = r.Sweep.SoFar
		r.LastSweep.Completed = now
		forgetMended(r)
	}
	repeat := r.Sweep.Repeat
	r.Sweep = state.Sweep{}
	if repeat {
		r.Sweep.Began = now
	}
}

// renew keeps the claims alive and the place stored, so that a process that is killed loses seconds of work.
func (l leg) renew(ctx context.Context, s *sweep) (stop func()) {
	done := make(chan struct{})
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(renewEvery):
			}
			place := s.cursor()
			for i := range l.updates {
				record := l.State.Update(ctx, l.descriptions[i].Name, func(r *state.Record) {
					if r.Sweep.Holder == l.holder {
						r.Sweep.Place, r.Sweep.HeldUntil = place, l.Writer.Now().Add(claimFor)
					}
				})
				if record.Sweep.Holder != l.holder && record.Sweep.Holder != "" {
					s.locked(func() { s.halted = true })
				}
			}
		}
	})
	return func() {
		close(done)
		renewing.Wait()
	}
}
