package dispatch

import (
	"context"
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
		l, waiting = d.claim(ctx, waiting, holder, e.Type() == event.PingType, &outcome)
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
	diaries map[int]*diary
}

// claim takes the sweeps that are free. It returns the handlers that are free but at another place.
func (d *Dispatcher) claim(ctx context.Context, handlers []int, holder string, mayBegin bool, outcome *Outcome) (l leg, elsewhere []int) {
	l = leg{Dispatcher: d, holder: holder, diaries: map[int]*diary{}}
	for _, i := range handlers {
		var now time.Time
		free := func(r *state.Record) bool {
			remaining := r.Sweep.HeldUntil.Sub(now)
			unclaimed := remaining <= 0 || remaining > 10*claimFor // so far ahead, a clock was wrong
			return unclaimed && r.Backoff.Holds(now) == nil && (mayBegin || r.Sweep.Unfinished())
		}
		record := d.State.Update(ctx, d.descriptions[i].Name, func(r *state.Record) {
			now = d.Writer.Now() // only after the read, which may be what sets the clock
			if free(r) && (len(l.diaries) == 0 || r.Sweep.Place == l.from) {
				if !r.Sweep.Unfinished() {
					r.Sweep.Began = now
				}
				r.Sweep.Holder, r.Sweep.HeldUntil = holder, now.Add(claimFor)
			}
		})
		switch {
		case record.Sweep.Holder == holder:
			l.from, l.diaries[i] = record.Sweep.Place, &diary{before: record}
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

// run sweeps until stopAt, stores what came of it, and returns the handlers that can go on at once.
func (l leg) run(ctx context.Context, stopAt time.Time, outcome *Outcome) (unfinished []string) {
	if len(l.diaries) == 0 {
		return nil
	}
	s := l.newSweep(l.diaries, l.from, stopAt)
	stopRenewing := l.renew(ctx, s)
	finished := s.sweep(ctx)
	stopRenewing()
	outcome.merge(s.outcome)

	for _, i := range slices.Sorted(maps.Keys(l.diaries)) {
		name, diary, now := l.descriptions[i].Name, l.diaries[i], l.Writer.Now()
		diary.succeeded = diary.succeeded || finished && diary.failure == nil
		record := l.State.Update(ctx, name, func(r *state.Record) {
			diary.enter(r, now)
			if r.Sweep.Holder == l.holder {
				closeLeg(r, diary, s.place, finished, now)
			}
		})
		held := record.Backoff.Holds(now)
		if outcome.backOff(held); held == nil && !finished && !s.halted {
			unfinished = append(unfinished, name)
		}
	}
	return unfinished
}

func closeLeg(r *state.Record, diary *diary, place state.Place, finished bool, now time.Time) {
	r.Sweep.SoFar.Add(diary.summary)
	r.Sweep.Partial = r.Sweep.Partial || diary.partial
	r.Sweep.Place, r.Sweep.Holder, r.Sweep.HeldUntil = place, "", time.Time{}
	if !finished {
		return
	}
	if !r.Sweep.Partial {
		r.LastSweep = r.Sweep.SoFar
		r.LastSweep.Completed = now
	}
	r.Sweep = state.Sweep{}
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
			var place state.Place
			s.locked(func() { place = s.place })
			for i := range l.diaries {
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
