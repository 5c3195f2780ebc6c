package dispatch

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/view"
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

// counting adds up the objects that a view finds.
type counting struct {
	view.View
	found *atomic.Int64
}

func (c counting) Find(ctx context.Context, index *view.Index, namespace, key string) ([]object.Object, error) {
	found, err := c.View.Find(ctx, index, namespace, key)
	c.found.Add(int64(len(found)))
	return found, err
}
