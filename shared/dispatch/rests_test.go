package dispatch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRests(t *testing.T) {
	for _, tc := range []struct {
		name             string
		group, decisions int
		later, want      time.Duration
	}{
		{name: "a small group never rests", group: 8, decisions: 100},
		{name: "a large one's failure and replacement are decided at once", group: 2000, decisions: 1},
		{name: "a third event waits", group: 2000, decisions: 2, want: 2 * time.Second},
		{name: "for what is left of the rest", group: 2000, decisions: 2, later: 1500 * time.Millisecond, want: 500 * time.Millisecond},
		{name: "and not after it", group: 2000, decisions: 2, later: time.Minute},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var r rests
			now, task, other := time.Now(), Task{handler: 1}, Task{handler: 2}
			for range tc.decisions {
				r.earn(task, tc.group, now)
			}
			assert.Equal(t, tc.want, r.remaining(task, now.Add(tc.later)))
			assert.Zero(t, r.remaining(other, now))

			r.earn(other, 1, now.Add(time.Hour))
			assert.Len(t, r.until, 1, "a rest that is over is forgotten")
		})
	}
}
