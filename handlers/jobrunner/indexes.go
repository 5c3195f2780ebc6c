package jobrunner

import (
	"slices"
	"strconv"
	"strings"
)

// indexes is a set of completion indexes, as ascending spans that do not touch.
type indexes []span

type span struct{ first, last int }

// parseIndexes reads "1,3-5", which the API server has validated, and leaves out all from limit on.
func parseIndexes(text string, limit int) (set indexes) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		last = min(last, limit-1)
		if firstErr == nil && lastErr == nil && first <= last {
			set = append(set, span{first, last})
		}
	}
	return set.with()
}

// with returns the set with more indexes in it.
func (set indexes) with(more ...int) (merged indexes) {
	all := slices.Clone(set)
	for _, index := range more {
		all = append(all, span{index, index})
	}
	slices.SortFunc(all, func(a, b span) int { return a.first - b.first })
	for _, s := range all {
		if n := len(merged); n > 0 && s.first <= merged[n-1].last+1 {
			merged[n-1].last = max(merged[n-1].last, s.last)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// after returns the first index from that one on that is not in the set.
func (set indexes) after(index int) int {
	i, _ := slices.BinarySearchFunc(set, index, func(s span, index int) int { return s.last - index })
	if i < len(set) && set[i].first <= index {
		return set[i].last + 1
	}
	return index
}

func (set indexes) has(index int) bool { return set.after(index) != index }

func (set indexes) size() int { return set.common(indexes{{0, 1<<31 - 1}}) }

// common returns how many indexes are in both sets.
func (set indexes) common(other indexes) (n int) {
	for len(set) > 0 && len(other) > 0 {
		n += max(min(set[0].last, other[0].last)-max(set[0].first, other[0].first)+1, 0)
		if set[0].last < other[0].last {
			set = set[1:]
		} else {
			other = other[1:]
		}
	}
	return n
}

// String writes a pair as "1,2" and a longer run as "1-3", as Kubernetes does.
func (set indexes) String() string {
	var parts []string
	for _, s := range set {
		text := strconv.Itoa(s.first)
		if s.last == s.first+1 {
			text += "," + strconv.Itoa(s.last)
		} else if s.last > s.first {
			text += "-" + strconv.Itoa(s.last)
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, ",")
}
