package state_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestAWaitTimedByAnotherClock(t *testing.T) {
	for _, tc := range []struct {
		name  string
		ahead time.Duration
		holds bool
	}{
		{"that agrees", 0, true},
		{"that is a replica's, within the tolerance", 9 * time.Second, true},
		{"that is minutes fast", 30 * time.Minute, false},
		{"that is minutes slow", -30 * time.Minute, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			backoff := state.Backoff{}.After(fault.New(fault.Unreachable, "away"), fixture.Now.Add(tc.ahead))

			assert.Equal(t, tc.holds, backoff.Holds(fixture.Now) != nil)
		})
	}
}
