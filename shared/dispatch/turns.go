package dispatch

import "sync"

// turns keeps one process from racing itself. Equal tasks run one after the
// other, and all that arrive during one run share the next: a burst of events
// about one pod group costs two decisions, however long the burst is.
type turns struct {
	mu    sync.Mutex
	lanes map[Task]*lane
}

type lane struct {
	running sync.Mutex
	users   int
	// next is the shareable run that has not yet begun to read.
	next func() Outcome
}

// take runs work in the task's turn. With share set, an equal run may stand in for it.
func (t *turns) take(task Task, share bool, work func() Outcome) Outcome {
	t.mu.Lock()
	l := t.lanes[task]
	if l == nil {
		if t.lanes == nil {
			t.lanes = map[Task]*lane{}
		}
		l = &lane{}
		t.lanes[task] = l
	}
	l.users++
	run := l.next
	if !share || run == nil {
		run = sync.OnceValue(func() Outcome {
			l.running.Lock()
			defer l.running.Unlock()
			if share {
				t.locked(func() { l.next = nil })
			}
			return work()
		})
		if share {
			l.next = run
		}
	}
	t.mu.Unlock()

	defer t.locked(func() {
		if l.users--; l.users == 0 {
			delete(t.lanes, task)
		}
	})
	return run()
}

func (t *turns) locked(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}
