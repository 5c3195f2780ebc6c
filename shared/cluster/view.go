package cluster

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/view"
)

// sharedFor bounds how stale a shared listing gets, and how many are in memory.
const sharedFor = 3 * time.Second

// View implements view.Source.
func (c *Client) View() view.View {
	return &liveView{Client: c, listings: map[query]*listing{}}
}

// liveView lets the decisions of one round share a listing. Without that, a
// sweep would download a namespace's pods once for each group in it.
type liveView struct {
	*Client
	mu       sync.Mutex
	listings map[query]*listing
}

type query struct {
	index               *view.Index
	namespace, selector string
}

type listing struct {
	byKey   func() (map[string][]object.Object, error)
	expires time.Time // zero while it is being read
}

func (v *liveView) Find(ctx context.Context, index *view.Index, namespace, key string) ([]object.Object, error) {
	for _, selector := range index.Selectors(key) {
		byKey, err := v.listing(ctx, query{index, namespace, selector}).byKey()
		if err != nil || len(byKey[key]) > 0 {
			return byKey[key], err
		}
	}
	return nil, nil
}

func (v *liveView) listing(ctx context.Context, q query) *listing {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := v.now()
	maps.DeleteFunc(v.listings, func(_ query, l *listing) bool { return !l.expires.IsZero() && now.After(l.expires) })
	if shared := v.listings[q]; shared != nil {
		return shared
	}
	fresh := &listing{}
	fresh.byKey = sync.OnceValues(func() (map[string][]object.Object, error) {
		defer func() {
			v.mu.Lock()
			defer v.mu.Unlock()
			fresh.expires = v.now().Add(sharedFor)
		}()
		return v.listByKey(ctx, q)
	})
	v.listings[q] = fresh
	return fresh
}

// listByKey reads all pages at one revision. An expired token is an error here: a group must be counted at one time.
func (c *Client) listByKey(ctx context.Context, q query) (map[string][]object.Object, error) {
	byKey := map[string][]object.Object{}
	for token := ""; ; {
		page, err := c.page(ctx, q.index.Kind, q.namespace, q.selector, token)
		if err != nil {
			return nil, c.noting(q.index.Kind, fault.FromAPI(err))
		}
		for _, obj := range page.Objects {
			if key := q.index.Key(obj); key != "" {
				byKey[key] = append(byKey[key], obj)
			}
		}
		if token = page.Next; token == "" {
			return byKey, nil
		}
	}
}
