package embedded

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/epilog-k8s/epilog/shared/cluster"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
)

const (
	firstReconnect = 100 * time.Millisecond
	lastReconnect  = 5 * time.Second
)

var sightings = map[watch.EventType]handler.Sighting{
	watch.Added: handler.Added, watch.Modified: handler.Updated, watch.Deleted: handler.Deleted,
}

// follow keeps one watch going through restarts, expiry, and a CRD that comes and goes.
func (s *Source) follow(ctx context.Context, feed *cluster.Feed) {
	var reported fault.Cause
	for delay := firstReconnect; ; delay = min(2*delay, lastReconnect) {
		began, from := time.Now(), feed.Revision
		err := s.watch(ctx, feed)
		// A busy API server drops watches that work. Backing off from those would delay the most when most is happening.
		if time.Since(began) > lastReconnect || from != "" && feed.Revision != from {
			delay, reported = firstReconnect, ""
		}
		cause := fault.CauseOf(err)
		if cause == fault.Expired || cause == fault.NotServed {
			feed.Revision = ""
		} else if cause != "" && cause != reported && ctx.Err() == nil {
			s.Log.Warn("watch interrupted; trying again", "kind", feed.Kind.Kind, "error", err.Error())
			reported = cause
		}
		pause := wait.Jitter(delay, 0.25)
		if err != nil {
			pause = max(pause, fault.Of(err).RetryAfter)
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

func (s *Source) watch(ctx context.Context, feed *cluster.Feed) error {
	if feed.Revision == "" {
		if err := s.Cluster.SkipToNow(ctx, feed); err != nil {
			return err
		}
		select {
		case s.missed <- struct{}{}:
		default:
		}
	}
	return s.Cluster.Watch(ctx, feed, func(n cluster.Notification) {
		s.send(new(event.ForObject(s.Cluster.Host(), sightings[n.Type], n.APIVersion, n.Ref, n.Object, time.Now())))
	})
}

func sleep(ctx context.Context, d time.Duration) (slept bool) {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
