package engine

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
)

const (
	// MaxConcurrency is the most writes in flight on one class, and on all classes that answer promptly.
	MaxConcurrency = 16
	// A write that takes longer than slowAfter stops counting against other writeClasss, and marks its own as slow.
	slowAfter = time.Second
	// maxSlowWaiters is how many changes wait for a slow class. Others are put off, so that they hold no worker.
	maxSlowWaiters = 8
	// A class that has been idle for so long starts again with one write at a time.
	idleAfter = 10 * time.Second
)

// writeClass is the writes that pass the same admission webhooks, and so are likely to fare alike.
type writeClass struct {
	kind      schema.GroupKind
	namespace string
	action    handler.Action
	// requests tells a delete that must first remove a finalizer from one that need not.
	requests int
}

func classOf(change handler.Change) writeClass {
	head := change.Target.Header()
	return writeClass{head.GroupKind(), head.Namespace, change.Action, len(change.Ops)}
}

// everywhere returns the same sort of write in all namespaces.
func (r writeClass) everywhere() writeClass {
	r.namespace = "*"
	return r
}

// window is how many writes a class may have in flight. It starts at one, and doubles after as many successes.
type window struct {
	limit, inFlight, waiting int
	// successes are those since the limit last changed or a write failed.
	successes int
	slow      bool
	// healthy says that the class's last write succeeded.
	healthy  bool
	lastUsed time.Time
	breaker  breaker
}

func (w *window) adjust(cause fault.Cause) {
	w.healthy = !cause.Failure()
	switch cause {
	case "", fault.Gone:
		w.successes++
		if w.successes >= w.limit {
			w.limit, w.successes = min(2*w.limit, MaxConcurrency), 0
		}
	case fault.Throttled, fault.ServerError, fault.Unreachable:
		w.limit, w.successes = max(w.limit/2, 1), 0
	default:
		w.successes = 0
	}
}

// limiter is all that slows a process down. It gives each change a turn on its class, so that a slow or dead webhook
// holds up only the writes that it intercepts. limiter_requests.go has how it bounds requests and reads.
type limiter struct {
	mu      sync.Mutex
	windows map[writeClass]*window
	// line is the turns that wait, in order of arrival.
	line []*turn
	// fastInFlight counts the writes in flight that have not become slow.
	fastInFlight int
	tidied       time.Time
	random       *rand.Rand

	requests requestLimit
	// readUntil has, for each task, the time up to which it has used its rate of reading.
	readUntil map[task]time.Time
}

func newLimiter() *limiter {
	return &limiter{
		windows: map[writeClass]*window{}, readUntil: map[task]time.Time{},
		requests: requestLimit{front: make(chan struct{}, 1), vacancy: make(chan struct{}, 1)},
		random:   rand.New(rand.NewPCG(uint64(time.Now().UnixNano()), 0)),
	}
}

var errInterrupted = fault.New(fault.Interrupted, "stopped before the request was made")

// turn is one change's place in line, and then its permission to write.
type turn struct {
	limiter    *limiter
	class      writeClass
	window     *window
	neverDefer bool
	// answer receives nil once the change may be sent, or the reason why it will not be.
	answer chan error

	// followsSuccess says that the class's last write had succeeded when this one's turn came.
	followsSuccess bool
	began          time.Time
	timer          *time.Timer
	fast           bool
}

// acquire waits for a turn. Unless neverDefer is set, a class that is
// slow and crowded answers with the cause fault.Deferred.
func (l *limiter) acquire(ctx context.Context, r writeClass, neverDefer bool) (*turn, error) {
	t := &turn{limiter: l, class: r, neverDefer: neverDefer, answer: make(chan error, 1)}
	l.update(func() {
		t.window = l.windowOf(r)
		t.window.waiting++
		l.line = append(l.line, t)
	})
	select {
	case err := <-t.answer:
		return t, err
	case <-ctx.Done():
	}
	l.update(func() {
		if i := slices.Index(l.line, t); i >= 0 {
			l.line = slices.Delete(l.line, i, i+1)
			t.window.waiting--
			t.answer <- errInterrupted
		}
	})
	if <-t.answer == nil {
		t.cancel()
	}
	return nil, errInterrupted
}

// tidy forgets the classes and tasks that have been idle.
func (l *limiter) tidy(now time.Time) {
	if now.Sub(l.tidied) < time.Second {
		return
	}
	l.tidied = now
	maps.DeleteFunc(l.readUntil, func(_ task, until time.Time) bool { return until.Before(now) })
	maps.DeleteFunc(l.windows, func(_ writeClass, w *window) bool {
		return w.inFlight+w.waiting == 0 && now.Sub(w.lastUsed) > idleAfter && w.breaker.expired(now)
	})
}

func (l *limiter) windowOf(r writeClass) *window {
	now := time.Now()
	l.tidy(now)
	if l.windows[r] == nil {
		l.windows[r] = &window{limit: 1}
	}
	l.windows[r].lastUsed = now
	return l.windows[r]
}

// update makes a change under the lock, and then answers every turn that need wait no longer.
func (l *limiter) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	ahead := map[*window]int{}
	l.line = slices.DeleteFunc(l.line, func(t *turn) bool {
		answered := l.answer(t, ahead[t.window])
		if answered {
			t.window.waiting--
		} else {
			ahead[t.window]++
		}
		return answered
	})
}

// answer reports false if the turn must go on waiting, behind so many others of its class.
func (l *limiter) answer(t *turn, ahead int) bool {
	w := t.window
	free := w.inFlight < w.limit && l.fastInFlight < MaxConcurrency
	if err := l.refuseIfDown(t, free); err != nil {
		t.answer <- err
		return true
	}
	switch {
	case free:
		w.inFlight++
		l.fastInFlight++
		t.followsSuccess, t.fast, t.began, t.timer = w.healthy, true, time.Now(), time.AfterFunc(slowAfter, t.becomeSlow)
		t.answer <- nil
	case w.slow && !t.neverDefer && ahead >= maxSlowWaiters:
		t.answer <- fault.New(fault.Deferred, "writes like this one are slow in namespace %s, so others go first", t.class.namespace)
	default:
		return false
	}
	return true
}

// refuseIfDown returns the failure to report in place of sending the change, if its class is down.
func (l *limiter) refuseIfDown(t *turn, free bool) error {
	now := time.Now()
	b := &t.window.breaker
	if !b.open(now) && !t.window.healthy {
		b = &l.windowOf(t.class.everywhere()).breaker
	}
	// A probe that fails quickly is worth waiting for, since it may show that the class is back.
	if !b.open(now) || !free && !b.hangs() || b.mayProbe(now, free, l.random) {
		return nil
	}
	return b.refusal(now)
}

func (t *turn) becomeSlow() {
	t.limiter.update(func() {
		if t.fast {
			t.fast, t.window.slow = false, true
			t.limiter.fastInFlight--
		}
	})
}

// release ends the turn, and learns from what became of the write.
func (t *turn) release(err error) {
	t.end(func() {
		failed, took := fault.Of(err), time.Since(t.began)
		t.window.slow = took > slowAfter
		t.window.adjust(fault.CauseOf(err))
		// A namespace counts once against all namespaces, so that no tenant can close the class for the others.
		if t.window.breaker.failures == 0 || !isOutage(failed) {
			t.limiter.windowOf(t.class.everywhere()).breaker.record(failed, took, tripEverywhere)
		}
		t.window.breaker.record(failed, took, tripInNamespace)
	})
}

// cancel ends a turn, if there is one, in which nothing was sent.
func (t *turn) cancel() {
	if t != nil {
		t.end(func() {})
	}
}

func (t *turn) end(learn func()) {
	t.limiter.update(func() {
		t.timer.Stop()
		if t.fast {
			t.fast = false
			t.limiter.fastInFlight--
		}
		t.window.inFlight--
		t.window.lastUsed = time.Now()
		learn()
	})
}
