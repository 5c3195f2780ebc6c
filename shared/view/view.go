// Package view is the read-only window through which handlers see objects, live or saved.
package view

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
)

// View reads objects. Its errors are *fault.Error, and only the cause
// fault.Gone is proof that an object does not exist.
type View interface {
	Get(ctx context.Context, ref object.Ref) (object.Object, error)
	// Find returns the objects of a namespace that the index files under key, ordered by name.
	Find(ctx context.Context, index *Index, namespace, key string) ([]object.Object, error)
}

// Index relates objects by something that the API server cannot select on.
type Index struct {
	Kind schema.GroupKind
	// Key files an object, or leaves it out by returning "".
	Key func(object.Object) string
	// Keys takes the place of Key in an index that files an object in several places.
	Keys func(object.Object) []string
	// Selectors returns label selectors worth trying, in order. The first that
	// yields an object with the key gives the answer.
	Selectors func(key string) []string
	// Reduce, if set, shrinks the objects under one key to what the handler needs, in any
	// order. It is applied again to its own result with more objects added.
	Reduce func([]object.Object) []object.Object
	// Steady marks an index whose answer may be a minute old, so that a whole sweep can share it.
	// That must never be able to turn "leave it" into a change.
	Steady bool
	// Global marks an index whose keys are unique across namespaces, so that one listing of all can answer for each.
	Global bool
	// Widens marks an index whose selectors name one key each. Once a view has been asked for many keys
	// of a namespace, one listing answers for the rest, so an answer can be older than the decision's other reads.
	Widens bool
	// ByName marks an index of metadata, whose keys are Ref.Key. A few objects are read one by one, and many by a listing.
	ByName bool
	// OnlyInBulk marks a global index that finds nothing until a sweep has met
	// many namespaces. Until then, reading single objects is cheaper.
	OnlyInBulk bool
}

// KeysOf returns the keys under which the index files obj, each once.
func (i *Index) KeysOf(obj object.Object) []string {
	var keys []string
	if i.Keys != nil {
		keys = slices.Compact(slices.Sorted(slices.Values(i.Keys(obj))))
	} else {
		keys = []string{i.Key(obj)}
	}
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}

// SelectorOf returns the first of the key's selectors that matches the object.
func (i *Index) SelectorOf(key string, obj object.Object) (selector string, matched bool) {
	for _, text := range i.Selectors(key) {
		if text == "" {
			return text, true
		}
		if parsed, err := labels.Parse(text); err == nil && parsed.Matches(labels.Set(obj.Header().Labels)) {
			return text, true
		}
	}
	return "", false
}

// GetByName answers for an index that is ByName with a read of the one object.
func GetByName(ctx context.Context, get func(context.Context, object.Ref) (object.Object, error), index *Index, key string) ([]object.Object, error) {
	namespace, name, _ := strings.Cut(key, "/")
	obj, err := get(ctx, object.Ref{Kind: index.Kind, Namespace: namespace, Name: name})
	if fault.Is(err, fault.Gone) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return []object.Object{obj}, nil
}

// Malformed is the error about an object whose fields make no sense. It concerns that object alone.
func Malformed(ref object.Ref, err error) error {
	return fault.New(fault.Invalid, "cannot read %s: %v", ref, err)
}

// Everything is the Selectors of an index that has no label to go by.
func Everything(string) []string { return []string{""} }

// Source is where objects live: a cluster or a snapshot.
type Source interface {
	// View returns a view that is no older than this call. It may answer a
	// repeated Find from memory, so each round of decisions takes a new one.
	View() View
	// List returns one page of a kind, in one namespace or in all (""). The
	// token is "" or an earlier page's Next.
	List(ctx context.Context, kind schema.GroupKind, namespace, token string) (Page, error)
}

// Page is part of a listing, ordered by namespace and name.
type Page struct {
	Objects []object.Object
	Next    string
}

// Get reads an object as its concrete type.
func Get[T object.Object](ctx context.Context, v View, ref object.Ref) (T, error) {
	obj, err := v.Get(ctx, ref)
	if err != nil {
		var none T
		return none, err
	}
	return as[T](obj)
}

// Find reads related objects as their concrete type.
func Find[T object.Object](ctx context.Context, v View, index *Index, namespace, key string) ([]T, error) {
	found, err := v.Find(ctx, index, namespace, key)
	if err != nil {
		return nil, err
	}
	typed := make([]T, len(found))
	for i, obj := range found {
		if typed[i], err = as[T](obj); err != nil {
			return nil, err
		}
	}
	return typed, nil
}

func as[T object.Object](obj object.Object) (T, error) {
	typed, ok := obj.(T)
	if !ok {
		return typed, fmt.Errorf("%s is not a %T", obj.Header().Ref(), typed)
	}
	return typed, nil
}

// Knowing returns a view that answers for obj without reading it again.
// The object must come from the Source itself, never from an event.
func Knowing(v View, obj object.Object) View { return knowing{v, obj} }

type knowing struct {
	View
	known object.Object
}

func (k knowing) Get(ctx context.Context, ref object.Ref) (object.Object, error) {
	if ref == k.known.Header().Ref() {
		return k.known, nil
	}
	return k.View.Get(ctx, ref)
}
