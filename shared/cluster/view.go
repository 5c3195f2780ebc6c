package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/view"
)

// These bound how stale a shared read gets.
const (
	sharedFor = 3 * time.Second
	steadyFor = time.Minute
	// A listing of metadata is shared for longer if it is large, so that repeating it costs the API server little.
	sharedForEach = time.Millisecond
)

// widenAfter is how many narrow reads cost the API server about as much as one listing in their place.
const widenAfter = 16

// View implements view.Source.
func (c *Client) View() view.View { return &liveView{Client: c} }

// liveView lets the decisions of one round share a listing. Without that, a
// sweep would download a namespace's pods once for each group in it.
type liveView struct {
	*Client
	listings recent[query, filed]
	objects  recent[object.Ref, object.Object]

	mu sync.Mutex
	// narrow has the first keys that were asked for in each index and namespace.
	narrow map[query][]string
}

type query struct {
	index               *view.Index
	namespace, selector string
	thrifty             bool
}

// filed is a listing's objects, by their key in an index.
type filed struct {
	byKey map[string][]object.Object
	// malformed has the keys of which an object could not be read.
	malformed map[string]error
	listed    int
}

type listed struct {
	filed
	err error
}

// Get shares what has no namespace, such as the Namespace that every decision in it asks for.
func (v *liveView) Get(ctx context.Context, ref object.Ref) (object.Object, error) {
	if ref.Namespace != "" {
		return v.Client.Get(ctx, ref)
	}
	return v.getShared(ctx, ref)
}

func (v *liveView) getShared(ctx context.Context, ref object.Ref) (object.Object, error) {
	keep := lifetime[object.Object]{answer: func(object.Object) time.Duration { return sharedFor }}
	return v.objects.get(ref, v.now, keep, func() (object.Object, error) { return v.Client.Get(ctx, ref) })
}

func (v *liveView) Find(ctx context.Context, index *view.Index, namespace, key string) ([]object.Object, error) {
	whole := query{index: index, namespace: namespace}
	switch {
	case index.ByName:
		if namespace == "" || v.oneOfMany(whole, key) {
			// Listing only spares reads, so it is no harm if it is not allowed.
			if all, err := v.listing(ctx, whole); err == nil {
				return all.byKey[key], nil
			}
		}
		return view.GetByName(ctx, v.getShared, index, key)
	case index.Widens && v.oneOfMany(whole, key):
		all, err := v.listing(ctx, whole)
		return firstSelected(index, key, all.byKey[key]), cmp.Or(err, all.malformed[key])
	}
	for _, selector := range index.Selectors(key) {
		some, err := v.listing(ctx, query{index, namespace, selector, view.IsThrifty(ctx)})
		if err = cmp.Or(err, some.malformed[key]); err != nil || len(some.byKey[key]) > 0 {
			return some.byKey[key], err
		}
	}
	return nil, nil
}

// firstSelected returns what asking with each selector in turn would have.
func firstSelected(index *view.Index, key string, objects []object.Object) []object.Object {
	for _, wanted := range index.Selectors(key) {
		selected := slices.DeleteFunc(slices.Clone(objects), func(obj object.Object) bool {
			selector, matched := index.SelectorOf(key, obj)
			return !matched || selector != wanted
		})
		if len(selected) > 0 {
			return selected
		}
	}
	return nil
}

func (v *liveView) oneOfMany(whole query, key string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.narrow[whole]) == widenAfter {
		return true
	}
	if v.narrow == nil {
		v.narrow = map[query][]string{}
	}
	if !slices.Contains(v.narrow[whole], key) {
		v.narrow[whole] = append(v.narrow[whole], key)
	}
	return false
}

func (v *liveView) listing(ctx context.Context, q query) (filed, error) {
	keep := lifetime[filed]{answer: func(f filed) time.Duration {
		switch {
		case q.index.Steady:
			return steadyFor
		case q.index.ByName:
			return min(max(sharedFor, time.Duration(f.listed)*sharedForEach), steadyFor)
		default:
			return sharedFor
		}
	}}
	if q.index.Global {
		keep.failure = steadyFor // it only spares reads, and is the largest request to repeat at a server in trouble
	}
	return v.listings.get(q, v.now, keep, func() (filed, error) { return v.listInTurn(ctx, q) })
}

// listInTurn lets events about many groups of one namespace share the next listing of its pods.
func (c *Client) listInTurn(ctx context.Context, q query) (filed, error) {
	for {
		result := c.queries.Share(q, func() listed {
			if q.thrifty && q.selector == "" {
				if err := c.fitsOnePage(ctx, q.index.Kind, q.namespace); err != nil {
					return listed{err: err}
				}
			}
			byKey, err := c.listByKey(ctx, q)
			return listed{byKey, err}
		})
		// The listing was made for whoever asked first, who may have given up.
		if !fault.Is(result.err, fault.Interrupted) || ctx.Err() != nil {
			return result.filed, result.err
		}
	}
}

func (c *Client) fitsOnePage(ctx context.Context, kind schema.GroupKind, namespace string) error {
	list, err := c.peek(ctx, kind, namespace)
	if err == nil && list.Continue != "" && (list.RemainingItemCount == nil || *list.RemainingItemCount >= pageSize) {
		return fault.New(fault.Deferred, "it takes reading over %d %ss to tell, which is left to the next sweep", pageSize, kind.Kind)
	}
	return err
}

// listByKey reads all pages at one revision. An expired token is an error here: a group must be counted at one time.
func (c *Client) listByKey(ctx context.Context, q query) (filed, error) {
	f := filed{byKey: map[string][]object.Object{}, malformed: map[string]error{}}
	for token := ""; ; {
		page, err := c.page(ctx, listing{q.index.Kind, q.namespace, q.selector, q.index.ByName}, token)
		if err != nil {
			return filed{}, c.noting(q.index.Kind, fault.FromAPI(err))
		}
		f.listed += len(page.Objects)
		grown := sets.New[string]()
		for _, obj := range page.Objects {
			for _, key := range q.index.KeysOf(obj) {
				if head := obj.Header(); head.Malformed != nil {
					f.malformed[key] = view.Malformed(head.Ref(), head.Malformed)
				}
				f.byKey[key] = append(f.byKey[key], obj)
				grown.Insert(key)
			}
		}
		for key := range grown {
			if q.index.Reduce != nil {
				f.byKey[key] = q.index.Reduce(f.byKey[key])
			}
		}
		if token = page.Next; token == "" {
			return f, nil
		}
	}
}
