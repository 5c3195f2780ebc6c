package cluster

import (
	"context"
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
)

// View implements view.Source.
func (c *Client) View() view.View { return &liveView{Client: c} }

// liveView lets the decisions of one round share a listing. Without that, a
// sweep would download a namespace's pods once for each group in it.
type liveView struct {
	*Client
	listings recent[query, filed]
	objects  recent[object.Ref, object.Object]
}

type query struct {
	index               *view.Index
	namespace, selector string
	thrifty             bool
}

// filed is a listing's objects, by their key in an index.
type filed map[string][]object.Object

type listed struct {
	byKey filed
	err   error
}

// Get shares what has no namespace, such as the Namespace that every decision in it asks for.
func (v *liveView) Get(ctx context.Context, ref object.Ref) (object.Object, error) {
	if ref.Namespace != "" {
		return v.Client.Get(ctx, ref)
	}
	return v.objects.get(ref, v.now, lifetime{answer: sharedFor}, func() (object.Object, error) { return v.Client.Get(ctx, ref) })
}

func (v *liveView) Find(ctx context.Context, index *view.Index, namespace, key string) ([]object.Object, error) {
	for _, selector := range index.Selectors(key) {
		q := query{index, namespace, selector, view.IsThrifty(ctx)}
		byKey, err := v.listing(ctx, q)
		if err != nil || len(byKey[key]) > 0 {
			return byKey[key], err
		}
	}
	return nil, nil
}

func (v *liveView) listing(ctx context.Context, q query) (filed, error) {
	keep := lifetime{answer: sharedFor}
	if q.index.Steady {
		keep.answer = steadyFor
	}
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
			return result.byKey, result.err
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
	byKey := filed{}
	for token := ""; ; {
		page, err := c.page(ctx, q.index.Kind, q.namespace, q.selector, token)
		if err != nil {
			return nil, c.noting(q.index.Kind, fault.FromAPI(err))
		}
		grown := sets.New[string]()
		for _, obj := range page.Objects {
			for _, key := range q.index.KeysOf(obj) {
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
