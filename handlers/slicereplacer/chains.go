package slicereplacer

import (
	"cmp"
	"slices"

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
		c.measure(slice)
	}
	return c
}

func (c chains) measure(slice *object.Workload) int {
	if depth, known := c.depth[slice]; known {
		return depth
	}
	c.depth[slice] = cyclic // what a walk finds if it comes back here
	if older := c.Predecessor(slice); older == nil {
		c.depth[slice] = 0
	} else if depth := c.measure(older); depth != cyclic {
		c.depth[slice] = depth + 1
	}
	return c.depth[slice]
}

// replacements lets the newest slices claim first, and those with quota before
// those without. So no slice is finished on the word of one that is finished too.
func (c chains) replacements() replacements {
	successors := slices.DeleteFunc(slices.Clone(c.slices), func(slice *object.Workload) bool {
		return !viable(slice) || c.depth[slice] == cyclic
	})
	slices.SortStableFunc(successors, func(a, b *object.Workload) int { return cmp.Compare(c.depth[b], c.depth[a]) })

	replacedBy := replacements{}
	for _, reserved := range []bool{true, false} {
		for _, successor := range successors {
			if successor.Reserved() != reserved || replacedBy[successor] != nil {
				continue
			}
			older := c.unclaimedBefore(successor, replacedBy)
			// While an older slice holds quota the job runs on it, and Kueue sorts out those that wait.
			if !reserved && slices.ContainsFunc(older, (*object.Workload).Reserved) {
				continue
			}
			for _, old := range older {
				replacedBy[old] = successor
			}
		}
	}
	return replacedBy
}

// unclaimedBefore returns a slice's unfinished predecessors. The chain runs
// through slices that were replaced, and ends at one that finished otherwise.
func (c chains) unclaimedBefore(slice *object.Workload, replacedBy replacements) []*object.Workload {
	var older []*object.Workload
	for old := c.Predecessor(slice); old != nil && replacedBy[old] == nil; old = c.Predecessor(old) {
		if !old.Finished() {
			older = append(older, old)
		} else if !kueue.Replaced(old) {
			break
		}
	}
	return older
}

// viable reports whether the slice can carry the job on.
func viable(slice *object.Workload) bool {
	return !slice.Finished() && !slice.Evicted() && !slice.Deactivated() && !slice.Deleting()
}
