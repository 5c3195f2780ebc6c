package embedded

import (
	"context"
	"time"

	"github.com/epilog-k8s/epilog/shared/event"
)

const (
	pingSource      = "epilog.dev/run"
	firstSweepRetry = 10 * time.Second
)

// ping sweeps at once, on schedule, after lost events, and sooner after a failure that may pass.
func (s *Source) ping(ctx context.Context) {
	for retry := firstSweepRetry; ; {
		began := time.Now()
		ping := event.New(event.PingType, pingSource, began)
		outcome, _ := s.Dispatcher.Dispatch(ctx, &ping) // a ping is always usable
		outcome.Log(s.Log, ping.ID())
		s.schedule(outcome.Later)

		next := s.SweepEvery - time.Since(began)
		if outcome.Retry == nil {
			retry = firstSweepRetry
		} else {
			next = max(min(retry, s.SweepEvery), outcome.Retry.RetryAfter)
			retry = min(2*retry, s.SweepEvery)
		}
		select {
		case <-time.After(next):
		case <-s.missed:
		case <-ctx.Done():
			return
		}
	}
}
