package input

import (
	"fmt"
	"runtime"
	"runtime/metrics"
)

// maxMemory is the limit on what a process may keep while it reads. Offline work keeps every
// object, and no count of objects or bytes says what they take: most of each is dropped.
const maxMemory = 1 << 30

// checkMemory refuses to go on once the live heap is over the limit.
func checkMemory(limit uint64) error {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
	live, withGarbage := &heap[0].Value, &heap[1].Value
	// Only a collection measures what is live, and the next may not be due until the heap has grown fourfold.
	if metrics.Read(heap); live.Uint64() <= limit && withGarbage.Uint64() > limit+limit/4 {
		runtime.GC()
		metrics.Read(heap)
	}
	if live.Uint64() > limit {
		return fmt.Errorf("the objects read so far are over the limit of %d MiB of memory; save fewer namespaces in one input", limit>>20)
	}
	return nil
}
