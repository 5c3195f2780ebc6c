package cluster

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/view"
)

// These bound how stale a shared read gets, and how many are in memory.
const (
	sharedFor = 3 * time.Second
	steadyFor = time.Minute
)

// View implements view.Source.
func (c *Client) View() view.View { return &liveView{Client: c} }

// liveView lets the decisions of one round share a listing. Without that, a
// sweep would download a namespace's pods once for each group in it.
type liveView struct {
	*Client
	listings shared[query, map[string][]object.Object]
	objects  shared[object.Ref, object.Object]
}

type query struct {
	index               *view.Index
	namespace, selector string
}

// Get shares what has no namespace, such as the Namespace that every decision in it asks for.
func (v *liveView) Get(ctx context.Context, ref object.Ref) (object.Object, error) {
	if ref.Namespace != "" {
		return v.Client.Get(ctx, ref)
	}
	return v.objects.get(ref, v.now, sharedFor, func() (object.Object, error) { return v.Client.Get(ctx, ref) })
}

func (v *liveView) Find(ctx context.Context, index *view.Index, namespace, key string) ([]object.Object, error) {
	keep := sharedFor
	if index.Steady {
		keep = steadyFor
	}
	for _, selector := range index.Selectors(key) {
		q := query{index, namespace, selector}
		byKey, err := v.listings.get(q, v.now, keep, func() (map[string][]object.Object, error) { return v.listByKey(ctx, q) })
		if err != nil || len(byKey[key]) > 0 {
			return byKey[key], err
		}
	}
	return nil, nil
}

// shared is reads that are under way or recent.
type shared[K comparable, V any] struct {
	mu     sync.Mutex
	reads  map[K]*sharedRead[V]
	tidied time.Time
}

type sharedRead[V any] struct {
	result  func() (V, error)
	expires time.Time // zero while it is under way
}

func (s *shared[K, V]) get(key K, now func() time.Time, keep time.Duration, read func() (V, error)) (V, error) {
	s.mu.Lock()
	at := now()
	expired := func(_ K, r *sharedRead[V]) bool { return !r.expires.IsZero() && at.After(r.expires) }
	if at.Sub(s.tidied) > time.Second {
		maps.DeleteFunc(s.reads, expired)
		s.tidied = at
	}
	r := s.reads[key]
	if r == nil || expired(key, r) {
		r = &sharedRead[V]{}
		r.result = sync.OnceValues(func() (V, error) {
			value, err := read()
			s.mu.Lock()
			defer s.mu.Unlock()
			if r.expires = now().Add(keep); fault.CauseOf(err).Transient() {
				r.expires = at // the next to ask tries again
			}
			return value, err
		})
		if s.reads == nil {
			s.reads = map[K]*sharedRead[V]{}
		}
		s.reads[key] = r
	}
	s.mu.Unlock()
	return r.result()
}

// listByKey reads all pages at one revision. An expired token is an error here: a group must be counted at one time.
func (c *Client) listByKey(ctx context.Context, q query) (map[string][]object.Object, error) {
	byKey := map[string][]object.Object{}
	for token := ""; ; {
		page, err := c.page(ctx, q.index.Kind, q.namespace, q.selector, token)
		if err != nil {
			return nil, c.noting(q.index.Kind, fault.FromAPI(err))
		}
		grown := sets.New[string]()
		for _, obj := range page.Objects {
			if key := q.index.Key(obj); key != "" {
				byKey[key] = append(byKey[key], obj)
				grown.Insert(key)
			}
		}
		for key := range grown {
			if q.index.Reduce != nil {
				byKey[key] = q.index.Reduce(byKey[key])
			}
		}
		if token = page.Next; token == "" {
			return byKey, nil
		}
	}
}
