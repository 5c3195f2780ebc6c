package engine

import (
	"context"
	"time"

	"github.com/epilog-k8s/epilog/shared/fault"
)

const (
	// widenEvery is how long the API server must go without throttling for the limit on requests to double.
	widenEvery = 10 * time.Second
	// After so many doublings the limit is beyond all that a process sends.
	maxWidenings = 10

	// A timer's task may read a thousand objects a second, and two seconds' worth in advance.
	readTimeEach = time.Millisecond
	readBurst    = 2 * time.Second
)

// requestLimit keeps a throttled process to as many requests at once as the API server was serving.
// The API server lengthens its Retry-After for as long as it has to refuse anything.
type requestLimit struct {
	// front is held by the first in line, so that requests pass in order.
	front, vacancy chan struct{}

	inFlight int
	// served is how many were in flight at the last refusal.
	served    int
	throttled time.Time
}

// limited makes a request once the limiter has room for it.
func limited[T any](ctx context.Context, l *limiter, request func() (T, error)) (result T, err error) {
	if !l.awaitRoom(ctx) {
		return result, errInterrupted
	}
	defer func() { l.leave(fault.Of(err)) }()
	return request()
}

func (l *limiter) awaitRoom(ctx context.Context) bool {
	select {
	case l.requests.front <- struct{}{}:
		defer func() { <-l.requests.front }()
	case <-ctx.Done():
		return false
	}
	for !l.enter() {
		select {
		case <-l.requests.vacancy:
		case <-time.After(time.Second): // the limit grows even while every request hangs
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (l *limiter) enter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &l.requests
	if widenings := time.Since(r.throttled) / widenEvery; widenings < maxWidenings && r.inFlight >= r.served<<widenings {
		return false
	}
	r.inFlight++
	return true
}

func (l *limiter) leave(failed *fault.Error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &l.requests
	r.inFlight--
	if failed != nil && failed.Cause == fault.Throttled && !failed.OneKind {
		r.served, r.throttled = max(r.inFlight, 1), time.Now()
	}
	select {
	case r.vacancy <- struct{}{}:
	default:
	}
}

// chargeReads notes how many objects a task has read. Each decision about a pod group reads the whole
// group, so without a limit a burst of events would cost its length times the group's size.
func (l *limiter) chargeReads(t task, objects int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.tidy(now)
	if objects > 0 {
		l.readUntil[t] = now.Add(max(l.readUntil[t].Sub(now), 0) + time.Duration(objects)*readTimeEach)
	}
}

// readDelay returns how long the task must wait before it reads again.
func (l *limiter) readDelay(t task) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(time.Until(l.readUntil[t]), readBurst) - readBurst
}
