package archive

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/epilog-k8s/epilog/shared/event"
)

const (
	flushEvery = time.Second
	closeFor   = 5 * time.Second
)

// Recorder appends in the background, for events that nobody waits to have
// acknowledged. A store that is down holds up no clean-up: events wait, up to a limit.
type Recorder struct {
	store         *Store
	log           *slog.Logger
	stop, stopped chan struct{}
	// unwritten is what the last flush could not store. Only flush touches it.
	unwritten []line

	mu      sync.Mutex
	waiting []event.Event
	// count and size cover all that is not yet durable, whether waiting or unwritten.
	count, size int
	dropped     int
}

// NewRecorder starts a recorder.
func NewRecorder(s *Store, log *slog.Logger) *Recorder {
	r := &Recorder{store: s, log: log, stop: make(chan struct{}), stopped: make(chan struct{})}
	go func() {
		defer close(r.stopped)
		wait.Until(r.flush, flushEvery, r.stop)
		r.flush()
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
	r.waiting, r.count, r.size = append(r.waiting, *e), r.count+1, r.size+weight(e)
}

func weight(e *event.Event) int { return len(e.Data()) + 1<<10 }

// flush keeps only what was not written, so a write that fails halfway repeats nothing.
func (r *Recorder) flush() {
	r.mu.Lock()
	events := r.waiting
	r.waiting = nil
	r.mu.Unlock()

	for _, e := range events {
		if encoded, err := r.store.encode(e); err != nil {
			r.log.Error("cannot record an event", "event", e.ID(), "error", err.Error())
		} else {
			r.unwritten = append(r.unwritten, encoded)
		}
	}
	r.store.committing.Lock()
	left, err := r.store.write(r.unwritten)
	r.store.committing.Unlock()
	r.unwritten = slices.Clone(left)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.count, r.size = len(r.unwritten)+len(r.waiting), 0
	for _, l := range r.unwritten {
		r.size += len(l.text)
	}
	for i := range r.waiting {
		r.size += weight(&r.waiting[i])
	}
	if err != nil {
		r.log.Error("cannot record events", "waiting", r.count, "error", err.Error())
	}
	r.reportGap(r.dropped)
}

func (r *Recorder) reportGap(dropped int) {
	if r.dropped = 0; dropped > 0 {
		r.log.Error("the recording has a gap", "dropped", dropped)
	}
}

// Close tries once more to store what is waiting, and logs a gap if it cannot do so in time.
func (r *Recorder) Close() {
	close(r.stop)
	select {
	case <-r.stopped:
	case <-time.After(closeFor):
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reportGap(r.dropped + r.count)
}
