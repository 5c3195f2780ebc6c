package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/fault"
)

// seats is an API server that takes a while over each request, and refuses those that it has no seat for.
type seats struct {
	count       int64
	oneKind     bool
	busy, drops atomic.Int64
}

func (s *seats) serve() (served bool, err error) {
	if s.busy.Add(1) > s.count {
		s.busy.Add(-1)
		s.drops.Add(1)
		time.Sleep(time.Millisecond)
		return false, &fault.Error{Cause: fault.Throttled, OneKind: s.oneKind}
	}
	defer s.busy.Add(-1)
	time.Sleep(100 * time.Millisecond)
	return true, nil
}

func TestRequestsNarrowToWhatIsServed(t *testing.T) {
	const burst = 20
	for _, tc := range []struct {
		name    string
		seats   int64
		oneKind bool
		pause   time.Duration
		// drops are those of a second burst.
		drops int64
	}{
		{"room for all", burst, false, 0, 0},
		{"three seats", 3, false, 0, 0},
		{"no seat, so that one at a time tries", 0, false, 0, burst},
		{"long after", 3, false, maxWidenings * widenEvery, burst - 3},
		{"storage that is not ready", 3, true, 0, burst - 3},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, l := &seats{count: tc.seats, oneKind: tc.oneKind}, newLimiter()
				for range 2 {
					server.drops.Store(0)
					var sending sync.WaitGroup
					for range burst {
						sending.Go(func() { _, _ = limited(t.Context(), l, server.serve) })
					}
					sending.Wait()
					time.Sleep(tc.pause)
				}

				assert.Equal(t, tc.drops, server.drops.Load())
			})
		})
	}
}

func TestARequestBehindOneThatHangs(t *testing.T) {
	for _, tc := range []struct {
		name     string
		patience time.Duration
		want     fault.Cause
	}{
		{"gives up", widenEvery / 2, fault.Interrupted},
		{"passes once the limit has grown", 2 * widenEvery, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLimiter()
				l.requests.inFlight, l.requests.served, l.requests.throttled = 1, 1, time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), tc.patience)
				defer cancel()

				_, err := limited(ctx, l, (&seats{count: 1}).serve)

				assert.Equal(t, tc.want, fault.CauseOf(err))
			})
		})
	}
}

func TestATaskThatReadsMuchMustWait(t *testing.T) {
	for _, tc := range []struct {
		name  string
		reads []int
		pause time.Duration
		want  time.Duration
	}{
		{"within the burst", []int{1000, 1000}, 0, 0},
		{"beyond it", []int{1500, 1500}, 0, time.Second},
		{"spaced out", []int{1500, 1500, 1500}, 2 * time.Second, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLimiter()
				for _, objects := range tc.reads {
					time.Sleep(tc.pause)
					l.chargeReads(task{}, objects)
				}

				assert.Equal(t, tc.want, l.readDelay(task{}))
				assert.Zero(t, l.readDelay(task{handler: 1}))
			})
		})
	}
}
