package memory

import (
	"slices"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// index is a handler.Index, built on first use and kept up to date from then on.
type index map[indexKey]*entry

type entry struct {
	objects set
	// answer is the objects in order, reduced if the index says so, or nil if that must be worked out again.
	answer []object.Object
}

type indexKey struct{ namespace, key, selector string }

func keysOf(by *handler.Index, obj object.Object) []indexKey {
	if obj.Header().GroupKind() != by.Kind {
		return nil
	}
	var keys []indexKey
	for _, key := range by.KeysOf(obj) {
		// A cluster finds only what a selector matches, and saved objects must give the same answer.
		if selector, matched := by.FirstSelector(key, obj); matched {
			keys = append(keys, indexKey{obj.Header().Namespace, key, selector})
		}
	}
	return keys
}

func (i index) add(by *handler.Index, obj object.Object) {
	for _, key := range keysOf(by, obj) {
		if i[key] == nil {
			i[key] = &entry{objects: set{}}
		}
		e := i[key]
		e.objects[addressOf(obj.Header().Ref())] = obj
		if e.answer != nil && by.Reduce != nil {
			e.answer = by.Reduce(append(slices.Clone(e.answer), obj))
		} else {
			e.answer = nil
		}
	}
}

func (i index) remove(by *handler.Index, obj object.Object) {
	for _, key := range keysOf(by, obj) {
		e := i[key]
		delete(e.objects, addressOf(obj.Header().Ref()))
		if len(e.objects) == 0 {
			delete(i, key)
		}
		if by.Reduce == nil || slices.ContainsFunc(e.answer, func(kept object.Object) bool { return kept.Header().Name == obj.Header().Name }) {
			e.answer = nil
		}
	}
}

func (i index) find(by *handler.Index, key indexKey) []object.Object {
	e := i[key]
	if e == nil {
		return nil
	}
	if e.answer == nil {
		e.answer = e.objects.sorted(key.namespace)
		if by.Reduce != nil {
			e.answer = by.Reduce(e.answer)
		}
	}
	return e.answer
}
