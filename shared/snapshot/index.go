package snapshot

import (
	"slices"

	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/view"
)

// index is a view.Index, built on first use and kept up to date from then on.
type index map[indexKey]*entry

type entry struct {
	objects set
	// reduced is the index's Reduce of them, or nil if that must be worked out again.
	reduced []object.Object
}

type indexKey struct{ namespace, key string }

func keyOf(by *view.Index, obj object.Object) (indexKey, bool) {
	if obj.Header().GroupKind() != by.Kind {
		return indexKey{}, false
	}
	key := by.Key(obj)
	return filedUnder(by, obj.Header().Namespace, key), key != ""
}

func filedUnder(by *view.Index, namespace, key string) indexKey {
	if by.Global {
		namespace = ""
	}
	return indexKey{namespace, key}
}

func (i index) add(by *view.Index, obj object.Object) {
	key, filed := keyOf(by, obj)
	if !filed {
		return
	}
	if i[key] == nil {
		i[key] = &entry{objects: set{}}
	}
	e := i[key]
	if e.objects[addressOf(obj.Header().Ref())] = obj; e.reduced != nil {
		e.reduced = by.Reduce(append(slices.Clone(e.reduced), obj))
	}
}

func (i index) remove(by *view.Index, obj object.Object) {
	key, filed := keyOf(by, obj)
	if !filed {
		return
	}
	e := i[key]
	if delete(e.objects, addressOf(obj.Header().Ref())); len(e.objects) == 0 {
		delete(i, key)
	}
	if slices.ContainsFunc(e.reduced, func(kept object.Object) bool { return kept.Header().Name == obj.Header().Name }) {
		e.reduced = nil
	}
}

func (i index) find(by *view.Index, key indexKey) []object.Object {
	e := i[key]
	switch {
	case e == nil:
		return nil
	case by.Reduce == nil:
		return e.objects.sorted(key.namespace)
	case e.reduced == nil:
		e.reduced = by.Reduce(e.objects.sorted(key.namespace))
	}
	return e.reduced
}
