package simulation

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// usualSeeds are enough for every feature to happen.
const usualSeeds = 1000

var (
	seeds      = flag.Uint64("seeds", usualSeeds, "how many histories to simulate")
	firstSeed  = flag.Uint64("first-seed", 0, "the seed of the first history")
	traceLines = flag.Int("trace-lines", 120, "how much of a failed history to print")
)

func TestSimulation(t *testing.T) {
	total := tally{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		s := simulate(t, setup{seed: seed})
		if s.violation != nil {
			trace := simulate(t, setup{seed: seed, traced: true}).trace
			t.Fatalf("-first-seed=%d -seeds=1: %s\n%s", seed, s.violation, trace.about(s.violation.obj, *traceLines))
		}
		total.add(s.tally)
	}
	t.Log(total)
	if *seeds >= usualSeeds {
		assert.Empty(t, total.missing(), "these never happened")
	}
}

func TestASeedDecidesTheWholeHistory(t *testing.T) {
	for seed := range uint64(30) {
		first, second := simulate(t, setup{seed: seed, traced: true}), simulate(t, setup{seed: seed, traced: true})
		require.Equal(t, first.trace.lines, second.trace.lines, "seed %d", seed)
		require.Equal(t, first.tally, simulate(t, setup{seed: seed}).tally, "seed %d differs when it is traced", seed)
	}
}
