package store

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/epilog-k8s/epilog/shared/event"
)

const (
	flushEvery = time.Second
	closeFor   = 5 * time.Second
)

// Recorder appends in the background, for events that nobody waits to have
// acknowledged. A store that is down holds up no clean-up: events wait, up to a limit.
type Recorder struct {
	store   *Store
	log     *slog.Logger
	stop    context.CancelFunc
	stopped chan struct{}

	mu      sync.Mutex
	waiting []event.Event
	size    int
	dropped int
}

// NewRecorder starts a recorder.
func NewRecorder(s *Store, log *slog.Logger) *Recorder {
	ctx, stop := context.WithCancel(context.Background())
	r := &Recorder{store: s, log: log, stop: stop, stopped: make(chan struct{})}
	go func() {
		defer close(r.stopped)
		for {
			select {
			case <-time.After(flushEvery):
				r.flush(ctx)
			case <-ctx.Done():
				return
			}
		}
	}()
	return r
}

// Record never blocks. It keeps the event, which must not be changed afterwards.
func (r *Recorder) Record(e *event.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size > maxWaiting {
		r.dropped++
		return
	}
	r.waiting, r.size = append(r.waiting, *e), r.size+weight(e)
}

func weight(e *event.Event) int { return len(e.Data()) + 1<<10 }

func (r *Recorder) flush(ctx context.Context) {
	r.mu.Lock()
	events, size := r.waiting, r.size
	r.mu.Unlock()
	err := r.store.Append(ctx, events...)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.waiting, r.size = append([]event.Event(nil), r.waiting[len(events):]...), r.size-size
	} else if ctx.Err() == nil {
		r.log.Error("cannot record events", "waiting", len(r.waiting), "error", err.Error())
	}
	if r.dropped > 0 {
		r.log.Error("the recording has a gap", "dropped", r.dropped)
		r.dropped = 0
	}
}

// Close tries once more to store what is waiting.
func (r *Recorder) Close() {
	r.stop()
	<-r.stopped
	ctx, cancel := context.WithTimeout(context.Background(), closeFor)
	defer cancel()
	r.flush(ctx)
}
