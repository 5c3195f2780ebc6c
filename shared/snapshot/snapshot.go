// Package snapshot is a set of saved objects that handlers can read in place of a cluster.
//
// A snapshot is never known to be complete, so an object that it lacks is not "gone".
package snapshot

import (
	"context"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/view"
)

// Snapshot is a view.Source and its own view.View. It is safe for concurrent use.
type Snapshot struct {
	mu sync.Mutex
	// kinds keeps its entry for a kind whose objects have all been removed.
	kinds   map[schema.GroupKind]set
	indexes map[*view.Index]index
}

// set is objects of one kind, which its keys therefore leave out.
type set map[address]object.Object

type address struct{ namespace, name string }

func addressOf(ref object.Ref) address { return address{ref.Namespace, ref.Name} }

// New returns a snapshot of the objects.
func New(objects ...object.Object) *Snapshot {
	s := &Snapshot{kinds: map[schema.GroupKind]set{}, indexes: map[*view.Index]index{}}
	for _, obj := range objects {
		s.Put(obj)
	}
	return s
}

// Put stores obj, unless a later state of that name is already there.
func (s *Snapshot) Put(obj object.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ref := obj.Header().Ref()
	if old := s.kinds[ref.Kind][addressOf(ref)]; old != nil && obj.Header().OlderThan(&old.Header().Meta) {
		return
	}
	s.remove(ref)
	if s.kinds[ref.Kind] == nil {
		s.kinds[ref.Kind] = set{}
	}
	s.kinds[ref.Kind][addressOf(ref)] = obj
	for by, filed := range s.indexes {
		filed.add(by, obj)
	}
}

// Remove forgets an object.
func (s *Snapshot) Remove(ref object.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(ref)
}

func (s *Snapshot) remove(ref object.Ref) {
	old := s.kinds[ref.Kind][addressOf(ref)]
	if old == nil {
		return
	}
	delete(s.kinds[ref.Kind], addressOf(ref))
	for by, filed := range s.indexes {
		filed.remove(by, old)
	}
}

// View implements view.Source.
func (s *Snapshot) View() view.View { return s }

// List implements view.Source. Everything is in memory, so there is one page.
func (s *Snapshot) List(_ context.Context, kind schema.GroupKind, namespace, _ string) (view.Page, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return view.Page{Objects: s.kinds[kind].sorted(namespace)}, nil
}

// Get implements view.View.
func (s *Snapshot) Get(_ context.Context, ref object.Ref) (object.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if obj := s.kinds[ref.Kind][addressOf(ref)]; obj != nil {
		return obj, nil
	}
	return nil, fault.New(fault.NotSaved, "the input does not have %s, which does not prove it gone", ref)
}

// Find implements view.View. A kind that was saved at all is taken to have been saved whole.
func (s *Snapshot) Find(ctx context.Context, by *view.Index, namespace, key string) ([]object.Object, error) {
	if by.ByName {
		return view.GetByName(ctx, s.Get, by, key)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	objects, saved := s.kinds[by.Kind]
	if !saved {
		return nil, fault.New(fault.NotSaved, "the input has no %s objects; save them too", by.Kind.Kind)
	}
	filed := s.indexes[by]
	if filed == nil {
		filed = index{}
		for _, obj := range objects {
			filed.add(by, obj)
		}
		s.indexes[by] = filed
	}
	for _, selector := range by.Selectors(key) {
		if found := filed.find(by, filedUnder(by, namespace, key, selector)); len(found) > 0 {
			return found, nil
		}
	}
	return nil, nil
}

// sorted returns the objects of one namespace, or of all ("").
func (s set) sorted(namespace string) []object.Object {
	type keyed struct {
		key string
		obj object.Object
	}
	all := make([]keyed, 0, len(s))
	for at, obj := range s {
		if namespace == "" || at.namespace == namespace {
			all = append(all, keyed{object.Ref{Namespace: at.namespace, Name: at.name}.Key(), obj})
		}
	}
	slices.SortFunc(all, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	objects := make([]object.Object, len(all))
	for i := range all {
		objects[i] = all[i].obj
	}
	return objects
}
