package embedded

import (
	"context"
	"time"

	"github.com/epilog-k8s/epilog/shared/event"
)

const pingSource = "epilog.dev/run"

// ping sweeps at once, on schedule, after lost events, and as soon as a failure's backoff allows.
func (s *Source) ping(ctx context.Context) {
	var due time.Time // when the next whole sweep is
	// owed says that work may have been missed anywhere, so that the rest of an earlier sweep will not do.
	owed := true
	for {
		eventType := event.ContinueType
		if now := time.Now(); !now.Before(due) {
			eventType, due = event.PingType, now.Add(s.SweepEvery)
			owed = owed && s.Engine.MidSweep(ctx)
		}
		e := event.New(eventType, pingSource, time.Now())
		outcome, _ := s.Engine.Handle(ctx, &e) // a ping is always usable
		outcome.Log(s.Log, e.ID())

		// Other handlers keep their schedule while one backs off for longer.
		if outcome.Retry != nil {
			owed = true
			if again := time.Now().Add(max(outcome.Retry.RetryAfter, time.Second)); again.Before(due) {
				due = again
			}
		}
		if again := time.Now().Add(outcome.SweepAgainIn); outcome.SweepAgainIn > 0 && again.Before(due) {
			due = again
		}
		next := time.Until(due)
		switch {
		case outcome.Reply != nil:
			next = 0 // no Broker is in between, so no hop is counted
		case !outcome.Busy.IsZero():
			next = min(next, max(outcome.Busy.Sub(s.Engine.Now()), time.Second)) // its holder may have died
		case owed && outcome.Retry == nil:
			owed, due, next = false, time.Time{}, 0
		}
		select {
		case <-time.After(next):
		case <-s.missed:
			owed, due = true, time.Time{}
		case <-ctx.Done():
			return
		}
	}
}
