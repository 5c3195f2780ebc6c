package replay

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/object"
)

// timers is the work that time alone will make due.
type timers struct {
	mu       sync.Mutex
	due      map[object.Ref][]dispatch.Due
	earliest time.Time // none is earlier; zero if there is none
}

func (t *timers) set(due dispatch.Due) {
	t.mu.Lock()
	defer t.mu.Unlock()
	others := slices.DeleteFunc(t.due[due.Subject()], func(old dispatch.Due) bool { return old.Task == due.Task })
	t.due[due.Subject()] = append(others, due)
	t.earliest = t.earliestOr(due.At)
}

func (t *timers) earliestOr(limit time.Time) time.Time {
	if !t.earliest.IsZero() && t.earliest.Before(limit) {
		return t.earliest
	}
	return limit
}

// take removes and returns what is due, in a fixed order.
func (t *timers) take(now time.Time) (taken []dispatch.Due) {
	if t.earliest.IsZero() || t.earliest.After(now) {
		return nil
	}
	t.earliest = time.Time{}
	for subject, all := range t.due {
		t.due[subject] = slices.DeleteFunc(all, func(due dispatch.Due) bool {
			if due.At.After(now) {
				t.earliest = t.earliestOr(due.At)
				return false
			}
			taken = append(taken, due)
			return true
		})
	}
	maps.DeleteFunc(t.due, func(_ object.Ref, all []dispatch.Due) bool { return len(all) == 0 })
	slices.SortStableFunc(taken, func(a, b dispatch.Due) int { return strings.Compare(a.Subject().Key(), b.Subject().Key()) })
	return taken
}
