package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// runNumber is the result of a run. Zero stands for one that was interrupted.
type runNumber int32

func (n runNumber) interrupted() bool { return n == 0 }

func TestWhatArrivesDuringARun(t *testing.T) {
	type runs = coalescer[string, runNumber]
	for _, tc := range []struct {
		name     string
		call     func(*runs, string, func() runNumber) runNumber
		wantRuns int32
	}{
		{"shares the next", func(c *runs, key string, work func() runNumber) runNumber { return c.share(t.Context(), key, work) }, 2},
		{"or takes a turn each", (*runs).alone, 11},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var (
					all           runs
					count, inside atomic.Int32
					callers       sync.WaitGroup
				)
				work := func() runNumber {
					assert.Equal(t, int32(1), inside.Add(1), "two runs overlap")
					defer inside.Add(-1)
					time.Sleep(time.Second)
					return runNumber(count.Add(1))
				}
				callers.Go(func() { tc.call(&all, "key", work) })
				synctest.Wait()
				assert.Equal(t, runNumber(-1), tc.call(&all, "another key", func() runNumber { return -1 }))
				for range 10 {
					callers.Go(func() { assert.Greater(t, tc.call(&all, "key", work), runNumber(1), "an answer from before the call") })
				}
				callers.Wait()

				assert.Equal(t, tc.wantRuns, count.Load())
				assert.Empty(t, all.queue)
			})
		})
	}
}

func TestASharedRunOutlivesWhoeverAskedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all coalescer[string, runNumber]
		var callers sync.WaitGroup
		gone, cancel := context.WithCancel(t.Context())
		cancel()

		all.alone("key", func() runNumber {
			for i, ctx := range []context.Context{gone, t.Context()} {
				callers.Go(func() { assert.Equal(t, runNumber(i), all.share(ctx, "key", func() runNumber { return runNumber(i) })) })
				synctest.Wait()
			}
			return 1
		})
		callers.Wait()
	})
}
