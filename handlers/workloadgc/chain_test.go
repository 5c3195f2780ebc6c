package workloadgc_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/handlers/slicereplacer"
	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// chain returns a running job and its slices, each of which replaces the one before.
func chain(length int, shape func(i int, slice *fixture.WorkloadBuilder)) objects {
	all := objects{job()}
	for i := range length {
		next := slice(fmt.Sprint("s", i)).FirstSlice("s0")
		if i > 0 {
			next.Replaces(fmt.Sprint("s", i-1))
		}
		if i < length-1 {
			shape(i, next)
		}
		all = append(all, next)
	}
	return all
}

func TestALongChainCostsInProportion(t *testing.T) {
	const short, long = 200, 2000
	for _, tc := range []struct {
		name  string
		shape func(int, *fixture.WorkloadBuilder)
	}{
		{"all replaced", func(_ int, s *fixture.WorkloadBuilder) { s.Replaced() }},
		{"none finished", func(int, *fixture.WorkloadBuilder) {}},
		{"all but the first replaced", func(i int, s *fixture.WorkloadBuilder) {
			if i > 0 {
				s.Replaced()
			}
		}},
		{"none labelled", func(_ int, s *fixture.WorkloadBuilder) { s.Replaced().Without(kueue.JobUIDLabel) }},
	} {
		t.Run(tc.name, func(t *testing.T) {
			allocated := func(length int) uint64 {
				cluster := fake.New(chain(length, tc.shape)...)
				cluster.PageSize = length
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				findings, _ := cluster.Sweep(t.Context(), false, slicereplacer.New(keeping(0)), workloadgc.New(keeping(0)))
				runtime.ReadMemStats(&after)
				require.GreaterOrEqual(t, len(findings.All()), length-1)
				return after.TotalAlloc - before.TotalAlloc
			}
			assert.Less(t, allocated(long), 2*long/short*allocated(short))
		})
	}
}

func TestAChainIsLookedAtAgainWhenItsNextSliceExpires(t *testing.T) {
	cluster := fake.New(chain(4, func(i int, s *fixture.WorkloadBuilder) {
		s.FinishedAt(kueue.SliceReplaced, fixture.Ago(time.Duration(4-i)*time.Hour))
	})...)
	findings, timers := cluster.Timers(t.Context(), workloadgc.New(keeping(3*time.Hour)))
	assert.Equal(t, []string{"delete s1: RetentionExpired", "waiting s0: FirstSlice"}, findings.Lines())
	assert.Equal(t, []time.Time{fixture.Now.Add(time.Hour)}, timers)
}
