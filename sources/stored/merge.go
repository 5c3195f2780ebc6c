package stored

import (
	"container/heap"
	"time"
)

// segment is a file or another sequence of records. None of them is expected to be earlier than first.
type segment struct {
	first time.Time
	open  func() cursor
}

// merge interleaves segments by time, and keeps the order within each. The segments
// must come in the order of their first times. Each is opened only when it is needed.
func merge(nextSegment func() (segment, bool)) cursor {
	var (
		open           heads
		opened         int
		waiting, ready = nextSegment()
		// taken is set once the earliest segment's record has been returned. That segment moves on only at
		// the next call, because reading ahead in a pipe would hold a record back until another arrived.
		taken bool
	)
	return func() (Record, bool) {
		if taken {
			if open[0].advance() {
				heap.Fix(&open, 0)
			} else {
				heap.Pop(&open)
			}
		}
		for ; ready && (len(open) == 0 || waiting.first.Before(open[0].at)); waiting, ready = nextSegment() {
			opened++
			h := &head{next: waiting.open(), rank: opened}
			if h.advance() {
				heap.Push(&open, h)
			}
		}
		taken = len(open) > 0
		if !taken {
			return Record{}, false
		}
		return open[0].record, true
	}
}

// head is an open segment and its next record.
type head struct {
	next   cursor
	rank   int // Of two records with the same time, the one whose segment was opened first goes first.
	record Record
	at     time.Time
}

func (h *head) advance() (ok bool) {
	h.record, ok = h.next()
	if ok {
		h.at = h.record.time()
	}
	return ok
}

// heads is a heap with the earliest record on top.
type heads []*head

func (h heads) Len() int      { return len(h) }
func (h heads) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *heads) Push(x any)   { *h = append(*h, x.(*head)) }

func (h heads) Less(i, j int) bool {
	return h[i].at.Before(h[j].at) || h[i].at.Equal(h[j].at) && h[i].rank < h[j].rank
}

func (h *heads) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// oneByOne hands a slice of segments to merge.
func oneByOne(segments []segment) func() (segment, bool) {
	return func() (next segment, ok bool) {
		ok = len(segments) > 0
		if ok {
			next, segments = segments[0], segments[1:]
		}
		return next, ok
	}
}
