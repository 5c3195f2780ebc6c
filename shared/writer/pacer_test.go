package writer

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/fault"
)

func TestPacer(t *testing.T) {
	ok := func(n int) []fault.Cause { return make([]fault.Cause, n) }
	for _, tc := range []struct {
		name     string
		outcomes []fault.Cause
		want     int
	}{
		{"starts with one", nil, 1},
		{"two after a batch of one", ok(1), 2},
		{"still two inside that batch", ok(2), 2},
		{"four after a batch of two", ok(3), 4},
		{"eight after a batch of four", ok(7), 8},
		{"bounded", ok(1000), MaxConcurrency},
		{"a refusal stops the growth", append(ok(6), fault.Denied, ""), 4},
		{"a clean batch resumes it", append(append(ok(6), fault.Denied), ok(4)...), 8},
		{"nothing but errors never grows", []fault.Cause{fault.WebhookDown, fault.WebhookDown, fault.WebhookDown}, 1},
		{"throttling halves", append(ok(7), fault.Throttled), 4},
		{"but never to nothing", []fault.Cause{fault.Throttled, fault.ServerError}, 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			p := newPacer()
			for _, outcome := range tc.outcomes {
				p.enter()
				p.leave(outcome)
			}
			assert.Equal(t, tc.want, p.limit)
		})
	}
}
