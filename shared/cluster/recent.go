package cluster

import (
	"maps"
	"sync"
	"time"

	"github.com/epilog-k8s/epilog/shared/fault"
)

// recent is reads that are under way or recent.
type recent[K comparable, V any] struct {
	mu     sync.Mutex
	reads  map[K]*recentRead[V]
	tidied time.Time
}

// lifetime is how long a read is shared. After a failure that may pass, the next to ask usually tries again.
type lifetime[V any] struct {
	answer  func(V) time.Duration
	failure time.Duration
}

type recentRead[V any] struct {
	result  func() (V, error)
	expires time.Time // zero while it is under way
}

func (s *recent[K, V]) get(key K, now func() time.Time, keep lifetime[V], read func() (V, error)) (V, error) {
	s.mu.Lock()
	at := now()
	expired := func(_ K, r *recentRead[V]) bool { return !r.expires.IsZero() && at.After(r.expires) }
	if at.Sub(s.tidied) > time.Second {
		maps.DeleteFunc(s.reads, expired)
		s.tidied = at
	}
	r := s.reads[key]
	if r == nil || expired(key, r) {
		r = &recentRead[V]{}
		r.result = sync.OnceValues(func() (V, error) {
			value, err := read()
			s.mu.Lock()
			defer s.mu.Unlock()
			if r.expires = now().Add(keep.answer(value)); fault.CauseOf(err).Transient() {
				r.expires = at.Add(keep.failure)
			}
			return value, err
		})
		if s.reads == nil {
			s.reads = map[K]*recentRead[V]{}
		}
		s.reads[key] = r
	}
	s.mu.Unlock()
	return r.result()
}
