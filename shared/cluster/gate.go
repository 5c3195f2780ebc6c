package cluster

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/epilog-k8s/epilog/shared/fault"
)

const (
	// widenEvery is how long the API server must go without throttling for the limit to double.
	widenEvery = 10 * time.Second
	// After so many doublings the limit is beyond all that a process sends.
	maxWidenings = 10
)

// gate keeps a throttled process to as many requests at once as the API server was serving.
// A sweep and its events would otherwise keep crowding each other out, and the
// API server lengthens its Retry-After for as long as it has to refuse anything.
type gate struct {
	http.RoundTripper
	// front is held by the first in line, so that requests pass in order.
	front, vacancy chan struct{}

	mu        sync.Mutex
	inFlight  int
	served    int // how many were in flight at the last refusal
	throttled time.Time
}

func newGate(next http.RoundTripper) http.RoundTripper {
	return &gate{RoundTripper: next, front: make(chan struct{}, 1), vacancy: make(chan struct{}, 1)}
}

func (g *gate) RoundTrip(request *http.Request) (*http.Response, error) {
	// epilog's own state is few requests, and is how replicas learn to back off.
	if strings.Contains(request.URL.Path, "/configmaps") {
		return g.RoundTripper.RoundTrip(request)
	}
	if err := g.enter(request.Context()); err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		if errors.Is(err, context.DeadlineExceeded) {
			err = fault.New(fault.Throttled, "the API server is throttling requests, and this one's turn did not come")
		}
		return nil, err
	}
	response, err := g.RoundTripper.RoundTrip(request)
	g.leave(err == nil && crowded(response))
	return response, err
}

// crowded tells flow control, which answers in plain text, from one kind's storage that is not ready.
func crowded(response *http.Response) bool {
	return response.StatusCode == http.StatusTooManyRequests && strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain")
}

func (g *gate) enter(ctx context.Context) error {
	select {
	case g.front <- struct{}{}:
		defer func() { <-g.front }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for !g.admit() {
		select {
		case <-g.vacancy:
		case <-time.After(time.Second): // the limit grows even while every request hangs
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (g *gate) admit() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if widenings := time.Since(g.throttled) / widenEvery; widenings < maxWidenings && g.inFlight >= g.served<<widenings {
		return false
	}
	g.inFlight++
	return true
}

func (g *gate) leave(throttled bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.inFlight--; throttled {
		g.served, g.throttled = max(g.inFlight, 1), time.Now()
	}
	select {
	case g.vacancy <- struct{}{}:
	default:
	}
}
