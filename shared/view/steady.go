package view

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/shared/object"
)

// widenAfter is how many namespaces are listed one by one before all are listed at once.
const widenAfter = 16

// Steadied returns a view that takes the answers of steady indexes from an older one.
func Steadied(fresh, steady View) View { return steadied{fresh, steady} }

type steadied struct {
	View
	steady View
}

func (s steadied) Find(ctx context.Context, index *Index, namespace, key string) ([]object.Object, error) {
	if index.Steady {
		return s.steady.Find(ctx, index, namespace, key)
	}
	return s.View.Find(ctx, index, namespace, key)
}

// Widening returns a view for a sweep of all namespaces. Once that has met
// many, a global index costs one listing in place of one for each.
func Widening(v View) View { return &widening{View: v, met: sets.New[string]()} }

type widening struct {
	View
	mu  sync.Mutex
	met sets.Set[string]
}

func (w *widening) Find(ctx context.Context, index *Index, namespace, key string) ([]object.Object, error) {
	if index.Global && w.tooMany(namespace) {
		namespace = ""
	}
	return w.View.Find(ctx, index, namespace, key)
}

func (w *widening) tooMany(namespace string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.met.Len() < widenAfter {
		w.met.Insert(namespace)
	}
	return !w.met.Has(namespace)
}
