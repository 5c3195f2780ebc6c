package slicereplacer

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
)

// chains is one owner's slices, linked from each to the one it replaces.
type chains struct {
	kueue.Siblings
	slices []*object.Workload
	// depth is how many predecessors a slice has, or cyclic if they never end.
	depth map[*object.Workload]int
}

const cyclic = -1

// replacements maps each slice to finish to the surviving slice that takes its place.
type replacements map[*object.Workload]*object.Workload

func newChains(all []*object.Workload) chains {
	c := chains{Siblings: kueue.NewSiblings(all), slices: all, depth: map[*object.Workload]int{}}
	for _, slice := range all {
		c.depthOf(slice)
	}
	return c
}

func (c chains) depthOf(slice *object.Workload) int {
	if depth, known := c.depth[slice]; known {
		return depth
	}
	c.depth[slice] = cyclic // This is the answer if the links lead back here.
	if older := c.Predecessor(slice); older == nil {
		c.depth[slice] = 0
	} else if depth := c.depthOf(older); depth != cyclic {
		c.depth[slice] = depth + 1
	}
	return c.depth[slice]
}

// replacements pairs old slices with successors, trying those with quota first and
// then the newest. So a slice that is about to be finished never replaces another.
func (c chains) replacements() replacements {
	successors := slices.DeleteFunc(slices.Clone(c.slices), func(slice *object.Workload) bool {
		return !viable(slice) || c.depth[slice] == cyclic
	})
	slices.SortStableFunc(successors, func(a, b *object.Workload) int { return cmp.Compare(c.depth[b], c.depth[a]) })

	found := claims{replacedBy: replacements{}, settled: sets.New[*object.Workload](), running: sets.New[*object.Workload]()}
	for _, reserved := range []bool{true, false} {
		for _, successor := range successors {
			if successor.Reserved() == reserved && found.replacedBy[successor] == nil {
				c.claim(successor, found)
			}
		}
	}
	return found.replacedBy
}

// claims is what the walks along the chains have found so far, so that no link is followed twice.
type claims struct {
	replacedBy replacements
	// settled slices have nothing left to claim, nor have their predecessors.
	settled sets.Set[*object.Workload]
	// running slices lead back to an unclaimed one that holds quota.
	running sets.Set[*object.Workload]
}

// claim gives the successor its unfinished predecessors. The chain runs
// through slices that were replaced, and ends at one that finished otherwise.
func (c chains) claim(successor *object.Workload, found claims) {
	var older []*object.Workload
	for old := c.Predecessor(successor); old != nil && !found.settled.Has(old); old = c.Predecessor(old) {
		if old.Finished() && !kueue.Replaced(old) {
			break
		}
		// While an older slice holds quota the job runs on it, and Kueue sorts out those that wait.
		if !successor.Reserved() && (found.running.Has(old) || !old.Finished() && old.Reserved()) {
			found.running.Insert(older...)
			return
		}
		older = append(older, old)
	}
	found.settled.Insert(older...)
	for _, old := range older {
		if !old.Finished() {
			found.replacedBy[old] = successor
		}
	}
}

// viable reports whether the slice can carry the job on.
func viable(slice *object.Workload) bool {
	return !slice.Finished() && !slice.Evicted() && !slice.Deactivated() && !slice.Deleting()
}
