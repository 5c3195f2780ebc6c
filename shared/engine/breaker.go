package engine

import (
	"math/rand/v2"
	"time"

	"github.com/epilog-k8s/epilog/shared/fault"
)

// threshold is how many failures in a row open a breaker, if they come quickly and if they hang.
type threshold struct{ quick, hanging int }

var (
	tripInNamespace = threshold{quick: 8, hanging: 1}
	// For all namespaces together, each failure is that of another namespace.
	tripEverywhere = threshold{quick: 32, hanging: 32}
)

const (
	// Failures in a row count as hanging once they have taken this long in all.
	hangingAfter = 2 * time.Second
	// Probes of a webhook that hangs are this many times as far apart as it hangs.
	probeSpacing = 5
	// A breaker closes by itself this long after it could first have sent another probe.
	breakerLasts = 8 * time.Second
)

// breaker stops thousands of writes from being sent into a dead webhook or
// archive, where each of them can take ten seconds to fail.
type breaker struct {
	failures, spared int
	wasted           time.Duration
	tripped          bool
	last             *fault.Error
	nextProbe        time.Time
}

// isOutage reports whether the next write of the same class would likely fail in the same way.
func isOutage(failed *fault.Error) bool {
	return failed != nil && (failed.Cause == fault.WebhookDown || failed.Cause == fault.StoreFailed)
}

func (b *breaker) record(failed *fault.Error, took time.Duration, trip threshold) {
	now := time.Now()
	if !isOutage(failed) || b.expired(now.Add(-took)) {
		*b = breaker{}
	}
	if !isOutage(failed) {
		return
	}
	b.failures++
	b.wasted += took
	b.last, b.nextProbe = failed, now
	b.tripped = b.failures >= trip.quick || b.hangs() && b.failures >= trip.hanging
	if b.hangs() {
		b.nextProbe = now.Add(probeSpacing * took)
	}
}

func (b *breaker) hangs() bool { return b.wasted >= hangingAfter }

func (b *breaker) expired(now time.Time) bool { return now.Sub(b.nextProbe) > breakerLasts }

func (b *breaker) open(now time.Time) bool { return b.tripped && !b.expired(now) }

// mayProbe lets ever fewer writes through to notice a recovery. They are chosen at
// random, so that a webhook which selects only some objects starves none of the others for good.
func (b *breaker) mayProbe(now time.Time, free bool, random *rand.Rand) bool {
	if free && !now.Before(b.nextProbe) && random.IntN(b.spared+2) == 0 {
		return true
	}
	b.spared++
	return false
}

func (b *breaker) refusal(now time.Time) *fault.Error {
	refused := fault.New(b.last.Cause, "not tried, because %s", b.last.Message)
	refused.Recalled, refused.RetryAfter = true, b.nextProbe.Add(breakerLasts).Sub(now)
	return refused
}
