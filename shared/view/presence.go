package view

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/object"
)

// Presence returns a steady index, by UID, of the objects that pass a test and are not being deleted.
// It lets a sweep see that thousands of owners are well with one listing, in place of a read for each.
func Presence(kind schema.GroupKind, selector string, passes func(object.Object) bool) *Index {
	return &Index{
		Kind: kind, Steady: true, Global: true,
		Key: func(obj object.Object) string {
			if obj.Header().Deleting() || !passes(obj) {
				return ""
			}
			return string(obj.Header().UID)
		},
		Selectors: func(string) []string { return []string{selector} },
		Reduce:    Merely,
	}
}

var something = []object.Object{&object.Other{}}

// Merely is the Reduce of an index that only says whether a key has any object.
func Merely([]object.Object) []object.Object { return something[:1:1] }

// Lately reports whether a steady index had the key a moment ago. False proves nothing.
func Lately[Key ~string](ctx context.Context, v View, presence *Index, namespace string, key Key) bool {
	found, _ := v.Find(ctx, presence, namespace, string(key)) // whoever needs to know reads the object next
	return len(found) > 0
}
