package main

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// quietFor is how long without a request counts as having finished.
const quietFor = 500 * time.Millisecond

// requestsCaused counts all that passes a tap, discovery included, during an action or in its wake.
func requestsCaused(ctx context.Context, tap *controlplane.Tap, action func() error) (int, error) {
	before, err := settledCount(ctx, tap)
	if err != nil {
		return 0, err
	}
	if err := action(); err != nil {
		return 0, err
	}
	after, err := settledCount(ctx, tap)
	return after - before, err
}

func settledCount(ctx context.Context, tap *controlplane.Tap) (int, error) {
	seen := len(tap.Exchanges())
	err := wait.PollUntilContextTimeout(ctx, quietFor, patience, false, func(context.Context) (bool, error) {
		previous := seen
		seen = len(tap.Exchanges())
		return seen == previous, nil
	})
	return seen, err
}

// objectRequests is the API server's own count for the kinds that epilog and its peers read or write, and of its
// calls to Kueue's webhooks for Workloads. A tap would count discovery too, but would slow what is being timed.
func (s site) objectRequests(ctx context.Context) (total, webhookCalls int, err error) {
	counts, err := s.Requests(ctx)
	for _, resource := range []string{"workloads", "pods", "jobs", "jobsets", "admissionchecks", "namespaces", "events"} {
		total += counts.Count(resource)
	}
	return total, counts.WorkloadWebhookCalls, err
}
