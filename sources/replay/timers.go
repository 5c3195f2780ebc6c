package replay

import (
	"container/heap"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/object"
)

// timers is the work that time alone will make due.
type timers struct {
	mu  sync.Mutex
	due map[object.Ref][]dispatch.Due
	// alarms has one for each timer, and may still have one for a timer that was moved or dropped.
	alarms alarms
}

// set keeps a task's earliest time, because the members of a set each ask for their own. Its decision asks for the next.
func (t *timers) set(due dispatch.Due) {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := t.due[due.Subject()]
	if slices.ContainsFunc(all, func(old dispatch.Due) bool { return old.Task == due.Task && !old.At.After(due.At) }) {
		return
	}
	if !slices.ContainsFunc(all, func(old dispatch.Due) bool { return old.At.Equal(due.At) }) {
		heap.Push(&t.alarms, alarm{due.At, due.Subject()})
	}
	t.due[due.Subject()] = append(slices.DeleteFunc(all, func(old dispatch.Due) bool { return old.Task == due.Task }), due)
}

func (t *timers) earliestOr(limit time.Time) time.Time {
	if len(t.alarms) > 0 && t.alarms[0].at.Before(limit) {
		return t.alarms[0].at
	}
	return limit
}

// take removes and returns what is due, in a fixed order.
func (t *timers) take(now time.Time) (taken []dispatch.Due) {
	for len(t.alarms) > 0 && !t.alarms[0].at.After(now) {
		subject := heap.Pop(&t.alarms).(alarm).subject
		t.due[subject] = slices.DeleteFunc(t.due[subject], func(due dispatch.Due) bool {
			if !due.At.After(now) {
				taken = append(taken, due)
			}
			return !due.At.After(now)
		})
		if len(t.due[subject]) == 0 {
			delete(t.due, subject)
		}
	}
	slices.SortStableFunc(taken, func(a, b dispatch.Due) int { return strings.Compare(a.Subject().Key(), b.Subject().Key()) })
	return taken
}

type alarm struct {
	at      time.Time
	subject object.Ref
}

// alarms is a heap, so that a sweep looks only at the timers that are due.
type alarms []alarm

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].at.Before(a[j].at) }
func (a alarms) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *alarms) Push(x any)        { *a = append(*a, x.(alarm)) }

func (a *alarms) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
