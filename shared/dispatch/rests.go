package dispatch

import (
	"maps"
	"sync"
	"time"
)

// A task may read a thousand objects a second, and two seconds' worth in advance.
const (
	restPerObject = time.Millisecond
	restOwed      = 2 * time.Second
)

// rests spaces out the decisions about a large group. Each reads the whole group, so
// without rests a burst of events would cost its length times the group's size.
type rests struct {
	mu     sync.Mutex
	until  map[Task]time.Time
	tidied time.Time
}

func (r *rests) earn(task Task, objects int, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.tidied) > time.Second {
		maps.DeleteFunc(r.until, func(_ Task, until time.Time) bool { return until.Before(now) })
		r.tidied = now
	}
	if r.until == nil {
		r.until = map[Task]time.Time{}
	}
	r.until[task] = now.Add(max(r.until[task].Sub(now), 0) + time.Duration(objects)*restPerObject)
}

func (r *rests) remaining(task Task, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(r.until[task].Sub(now), restOwed) - restOwed
}
