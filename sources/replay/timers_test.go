package replay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/object"
)

func TestTimers(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(second), 0) }
	for name, tc := range map[string]struct {
		set                []int // the times to which one task is set, in turn
		now, taken, alarms int
	}{
		"not yet due":        {[]int{5}, 4, 0, 1},
		"just due":           {[]int{5}, 5, 1, 0},
		"set by every sweep": {[]int{5, 5, 5}, 4, 0, 1},
		"the earlier stands": {[]int{5, 9}, 5, 1, 0},
		"moved earlier":      {[]int{9, 5}, 5, 1, 1},
		"moved and back":     {[]int{5, 9, 5}, 9, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			pending := timers{due: map[object.Ref][]dispatch.Due{}}
			for _, second := range tc.set {
				pending.set(dispatch.Due{At: at(second)})
			}
			assert.Len(t, pending.take(at(tc.now)), tc.taken)
			assert.Len(t, pending.alarms, tc.alarms)
			assert.Len(t, pending.take(at(100)), 1-tc.taken, "each is taken once")
			assert.Empty(t, pending.due)
		})
	}
}
