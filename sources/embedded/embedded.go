// Package embedded stands in for Knative: it turns watches and a timer into the
// same CloudEvents, and does a Broker's retrying. It remembers names, never objects.
package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/epilog-k8s/epilog/shared/cluster"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
)

// Cluster is where changes come from.
type Cluster interface {
	Host() string
	SkipToNow(ctx context.Context, feed *cluster.Feed) error
	Watch(ctx context.Context, feed *cluster.Feed, notify func(cluster.Notification)) error
}

// Source feeds an engine from a cluster.
type Source struct {
	Cluster    Cluster
	Engine     *engine.Engine
	SweepEvery time.Duration
	Log        *slog.Logger

	feeds []*cluster.Feed
	// missed asks for a sweep out of turn, because events were lost.
	missed chan struct{}
}

// Open takes the watches' positions before the first sweep, so that no change falls
// between the two. It fails if it may not read what the handlers need.
func (s *Source) Open(ctx context.Context) error {
	for _, watch := range s.Engine.Watches() {
		for _, namespace := range s.Engine.Scope.Parts() {
			feed := &cluster.Feed{Kind: watch.Kind, Namespace: namespace, Selector: watch.Selector}
			if err := s.Cluster.SkipToNow(ctx, feed); fault.Is(err, fault.Forbidden) {
				return fmt.Errorf("watch %ss: %w", watch.Kind.Kind, err)
			}
			s.feeds = append(s.feeds, feed)
		}
	}
	return nil
}

// Run works until ctx ends, whatever becomes of the cluster. Call Open first.
func (s *Source) Run(ctx context.Context) {
	s.missed = make(chan struct{}, 1)

	var running sync.WaitGroup
	for _, feed := range s.feeds {
		running.Go(func() { s.follow(ctx, feed) })
	}
	running.Go(func() { s.Engine.Run(ctx, s.Log) })
	s.ping(ctx)
	running.Wait()
}
