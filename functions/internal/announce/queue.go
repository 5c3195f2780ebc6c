// Package announce tells others about changes, as CloudEvents and as Kubernetes Events.
//
// Both are best effort and never hold up a change. The findings are the record.
package announce

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/epilog-k8s/epilog/shared/handler"
)

const (
	backlog = 4096
	senders = 4
	// sendFor bounds one announcement, retries included, and flushFor all that are left at the end.
	sendFor  = 10 * time.Second
	flushFor = 4 * time.Second
)

// Queue sends announcements in the background.
type Queue struct {
	name    string
	wants   func(handler.Finding) bool
	send    func(context.Context, handler.Finding) error
	log     *slog.Logger
	waiting chan handler.Finding
	senders sync.WaitGroup
	abandon context.CancelFunc
	closed  chan struct{}
	lost    atomic.Int64
}

func start(q *Queue) *Queue {
	ctx, abandon := context.WithCancel(context.Background())
	q.waiting, q.closed, q.abandon = make(chan handler.Finding, backlog), make(chan struct{}), abandon
	for range senders {
		q.senders.Go(func() {
			for finding, ok := q.next(); ok; finding, ok = q.next() {
				q.deliver(ctx, finding)
			}
		})
	}
	return q
}

// next never closes the channel, so that a late Report cannot panic.
func (q *Queue) next() (handler.Finding, bool) {
	select {
	case finding := <-q.waiting:
		return finding, true
	case <-q.closed:
	}
	select {
	case finding := <-q.waiting:
		return finding, true
	default:
		return handler.Finding{}, false
	}
}

func (q *Queue) deliver(ctx context.Context, finding handler.Finding) {
	ctx, cancel := context.WithTimeout(ctx, sendFor)
	defer cancel()
	if err := q.send(ctx, finding); err != nil {
		q.lose(err.Error())
	}
}

// Report queues the finding if it is worth announcing. It never blocks.
func (q *Queue) Report(finding handler.Finding) {
	if !q.wants(finding) {
		return
	}
	select {
	case q.waiting <- finding:
	default:
		q.lose("too many are waiting")
	}
}

// lose logs the first loss, the second, the fourth and so on.
func (q *Queue) lose(why string) {
	if lost := q.lost.Add(1); lost&(lost-1) == 0 {
		q.log.Warn("cannot announce a change", "as", q.name, "lost", lost, "error", why)
	}
}

// Close sends what is waiting, for a few seconds at most.
func (q *Queue) Close() {
	close(q.closed)
	defer time.AfterFunc(flushFor, q.abandon).Stop()
	q.senders.Wait()
	q.abandon()
}
