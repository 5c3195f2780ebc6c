// Package turns runs equal pieces of work one after the other, and lets all that
// arrive during one run share the next. A burst of any length then costs two runs,
// and nobody gets an answer from before they asked.
package turns

import "sync"

// Turns tells work apart by K. Its zero value is ready for use.
type Turns[K comparable, V any] struct {
	mu    sync.Mutex
	lanes map[K]*lane[V]
}

type lane[V any] struct {
	running sync.Mutex
	users   int
	// next is the shared run that has not yet begun.
	next func() V
}

// Share returns the result of a run that begins after the call: of this work, or of equal work that was waiting already.
func (t *Turns[K, V]) Share(key K, work func() V) V {
	t.mu.Lock()
	l := t.enter(key)
	if l.next == nil {
		l.next = sync.OnceValue(func() V {
			l.running.Lock()
			defer l.running.Unlock()
			t.mu.Lock()
			l.next = nil
			t.mu.Unlock()
			return work()
		})
	}
	run := l.next
	t.mu.Unlock()

	defer t.leave(key, l)
	return run()
}

// Take runs work in its turn. No other work stands in for it.
func (t *Turns[K, V]) Take(key K, work func() V) V {
	t.mu.Lock()
	l := t.enter(key)
	t.mu.Unlock()

	defer t.leave(key, l)
	l.running.Lock()
	defer l.running.Unlock()
	return work()
}

// Callers returns how many are working or waiting for their turn.
func (t *Turns[K, V]) Callers() (callers int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.lanes {
		callers += l.users
	}
	return callers
}

// enter needs the lock.
func (t *Turns[K, V]) enter(key K) *lane[V] {
	if t.lanes == nil {
		t.lanes = map[K]*lane[V]{}
	}
	if t.lanes[key] == nil {
		t.lanes[key] = &lane[V]{}
	}
	t.lanes[key].users++
	return t.lanes[key]
}

func (t *Turns[K, V]) leave(key K, l *lane[V]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.users--; l.users == 0 {
		delete(t.lanes, key)
	}
}
