package turns_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/turns"
)

func TestWhatArrivesDuringARun(t *testing.T) {
	type lanes = turns.Turns[string, int32]
	for _, tc := range []struct {
		name     string
		call     func(*lanes, string, func() int32) int32
		wantRuns int32
	}{
		{"shares the next", (*lanes).Share, 2},
		{"or takes a turn each", (*lanes).Take, 11},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var (
				all              lanes
				runs, inside     atomic.Int32
				callers          sync.WaitGroup
				entered, proceed = make(chan struct{}), make(chan struct{})
			)
			work := func() int32 {
				assert.Equal(t, int32(1), inside.Add(1), "two runs overlap")
				defer inside.Add(-1)
				run := runs.Add(1)
				if run == 1 {
					close(entered)
					<-proceed
				}
				return run
			}
			callers.Go(func() { tc.call(&all, "key", work) })
			<-entered
			assert.Equal(t, int32(-1), tc.call(&all, "another key", func() int32 { return -1 }))
			for range 10 {
				callers.Go(func() { assert.Greater(t, tc.call(&all, "key", work), int32(1), "an answer from before the call") })
			}
			require.Eventually(t, func() bool { return all.Callers() == 11 }, time.Minute, time.Millisecond)
			close(proceed)
			callers.Wait()

			assert.Equal(t, tc.wantRuns, runs.Load())
			assert.Zero(t, all.Callers())
		})
	}
}
