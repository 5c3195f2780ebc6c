package slicereplacer_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/test/fake"
)

// Each waiting slice must find the one that holds quota, at the far end of the chain.
func TestALongChainOfWaitingSlicesCostsInProportion(t *testing.T) {
	const short, long = 200, 2000
	allocated := func(length int) uint64 {
		given := objects{slice("s0").Reserved()}
		for i := 1; i < length; i++ {
			given = append(given, slice(fmt.Sprint("s", i)).Replaces(fmt.Sprint("s", i-1)))
		}
		cluster := fake.New(given...)
		cluster.PageSize = length
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		findings, _ := cluster.Sweep(t.Context(), false, subject)
		runtime.ReadMemStats(&after)
		require.Empty(t, findings.Lines())
		return after.TotalAlloc - before.TotalAlloc
	}
	assert.Less(t, allocated(long), 2*long/short*allocated(short))
}
