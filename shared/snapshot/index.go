package snapshot

import (
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/view"
)

// index is a view.Index, built on first use and kept up to date from then on.
type index map[indexKey]set

type indexKey struct{ namespace, key string }

func keyOf(by *view.Index, obj object.Object) (indexKey, bool) {
	if obj.Header().GroupKind() != by.Kind {
		return indexKey{}, false
	}
	key := by.Key(obj)
	return indexKey{obj.Header().Namespace, key}, key != ""
}

func (i index) add(by *view.Index, obj object.Object) {
	key, filed := keyOf(by, obj)
	if !filed {
		return
	}
	if i[key] == nil {
		i[key] = set{}
	}
	i[key][obj.Header().Ref()] = obj
}

func (i index) remove(by *view.Index, obj object.Object) {
	key, filed := keyOf(by, obj)
	if !filed {
		return
	}
	if delete(i[key], obj.Header().Ref()); len(i[key]) == 0 {
		delete(i, key)
	}
}
