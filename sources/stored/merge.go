package stored

import (
	"container/heap"
	"time"
)

// segment is a run of records, none of which is expected before first.
type segment struct {
	first time.Time
	open  func() cursor
}

// merge interleaves segments by time, and keeps the order within each. They
// must come by their first times, and each is opened only once it is needed.
func merge(nextSegment func() (segment, bool)) cursor {
	var (
		open           heads
		opened         int
		waiting, ready = nextSegment()
		// taken has given the last record. It moves on only at the next call, so that a pipe's records are not held back.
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
			if h := (&head{next: waiting.open(), rank: opened}); h.advance() {
				heap.Push(&open, h)
			}
		}
		if taken = len(open) > 0; !taken {
			return Record{}, false
		}
		return open[0].record, true
	}
}

type head struct {
	next   cursor
	rank   int // breaks ties
	record Record
	at     time.Time
}

func (h *head) advance() (ok bool) {
	if h.record, ok = h.next(); ok {
		h.at = h.record.time()
	}
	return ok
}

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

func inTurn(segments []segment) func() (segment, bool) {
	return func() (next segment, ok bool) {
		if ok = len(segments) > 0; ok {
			next, segments = segments[0], segments[1:]
		}
		return next, ok
	}
}
