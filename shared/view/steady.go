package view

import (
	"context"
	"slices"
	"sync"

	"github.com/epilog-k8s/epilog/shared/object"
)

// widenAfter is how many namespaces are listed one by one before all are listed at once.
const widenAfter = 16

// Steady is the one view from which all decisions of a pass take their steady indexes.
type Steady struct {
	View View
	// Widens is for a sweep of all namespaces. Once it has met many, a global index costs one listing in place of one for each.
	Widens bool

	mu  sync.Mutex
	met []string
}

// Behind returns a view that is the fresh one, but for steady indexes.
func (s *Steady) Behind(fresh View) View { return steadied{fresh, s} }

type steadied struct {
	View
	steady *Steady
}

func (s steadied) Find(ctx context.Context, index *Index, namespace, key string) ([]object.Object, error) {
	switch {
	case !index.Steady && !index.ByName:
		return s.View.Find(ctx, index, namespace, key)
	case index.Global && s.steady.oneOfMany(namespace):
		return s.steady.View.Find(ctx, index, "", key)
	case index.OnlyInBulk:
		return nil, nil
	default:
		return s.steady.View.Find(ctx, index, namespace, key)
	}
}

func (s *Steady) oneOfMany(namespace string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.Widens || slices.Contains(s.met, namespace) {
		return false
	}
	if len(s.met) == widenAfter {
		return true
	}
	s.met = append(s.met, namespace)
	return false
}
