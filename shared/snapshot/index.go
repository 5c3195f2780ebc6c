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

type indexKey struct{ namespace, key, selector string }

func keysOf(by *view.Index, obj object.Object) []indexKey {
	if obj.Header().GroupKind() != by.Kind {
		return nil
	}
	var keys []indexKey
	for _, key := range by.KeysOf(obj) {
		// A cluster finds only what a selector matches, and saved objects must give the same answer.
		if selector, matched := by.SelectorOf(key, obj); matched {
			keys = append(keys, filedUnder(by, obj.Header().Namespace, key, selector))
		}
	}
	return keys
}

func filedUnder(by *view.Index, namespace, key, selector string) indexKey {
	if by.Global {
		namespace = ""
	}
	return indexKey{namespace, key, selector}
}

func (i index) add(by *view.Index, obj object.Object) {
	for _, key := range keysOf(by, obj) {
		if i[key] == nil {
			i[key] = &entry{objects: set{}}
		}
		e := i[key]
		e.objects[addressOf(obj.Header().Ref())] = obj
		if e.reduced != nil {
			e.reduced = by.Reduce(append(slices.Clone(e.reduced), obj))
		}
	}
}

func (i index) remove(by *view.Index, obj object.Object) {
	for _, key := range keysOf(by, obj) {
		e := i[key]
		delete(e.objects, addressOf(obj.Header().Ref()))
		if len(e.objects) == 0 {
			delete(i, key)
		}
		if slices.ContainsFunc(e.reduced, func(kept object.Object) bool { return kept.Header().Name == obj.Header().Name }) {
			e.reduced = nil
		}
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
