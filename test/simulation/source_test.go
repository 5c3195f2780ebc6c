package simulation

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/view"
)

// A view shares its reads for as long as shared/cluster's does.
const (
	sharedFor = 3 * time.Second
	steadyFor = time.Minute
)

// reads is the oldest revisions that a decision was shown. Steady listings do not count: no change may rest on one.
type reads struct{ objects, namespace int }

var noReads = reads{math.MaxInt, math.MaxInt}

// reading is the cluster as one request found it.
type reading struct {
	state
	revision int
	at       time.Time
}

func (r *replica) read(v verb, ref object.Ref, detail string) (got reading, err error) {
	err = r.request(request{verb: v, ref: ref, detail: detail, do: func(int) error {
		got = reading{r.sim.state(), r.sim.revision(), time.Now()}
		return nil
	}})
	return got, err
}

func (r reading) object(ref object.Ref) (object.Object, error) {
	if obj := r.get(ref); obj != nil {
		return obj, nil
	}
	return nil, fault.New(fault.Gone, "the object is gone")
}

// source is a replica's view.Source.
type source struct{ *replica }

func (s source) View() view.View {
	return &sharingView{replica: s.replica, shared: map[query]reading{}}
}

// List gives every page at the revision of the first, as the API server does.
func (s source) List(_ context.Context, kind schema.GroupKind, _, token string) (view.Page, error) {
	got, err := s.read(list, object.Ref{Kind: kind}, "a sweep's page")
	if err != nil {
		return view.Page{}, err
	}
	revision, from := got.revision, 0
	if token != "" {
		if _, err := fmt.Sscan(token, &revision, &from); err != nil {
			return view.Page{}, err
		}
	}
	rest := where(s.sim.history[revision], func(obj object.Object) bool { return obj.Header().GroupKind() == kind })[from:]
	if size := s.sim.pageSize; len(rest) > size {
		return view.Page{Objects: rest[:size], Next: fmt.Sprint(revision, from+size)}, nil
	}
	return view.Page{Objects: rest}, nil
}

type sharingView struct {
	*replica
	shared map[query]reading
}

// query is a listing, or without an index the read of a Namespace.
type query struct {
	index               *view.Index
	namespace, selector string
}

func (v *sharingView) share(q query, keep time.Duration, read func() (reading, error)) (reading, error) {
	if got, ok := v.shared[q]; ok && time.Since(got.at) <= keep {
		return got, nil
	}
	got, err := read()
	if err == nil {
		v.shared[q] = got
	}
	return got, err
}

func (v *sharingView) Get(_ context.Context, ref object.Ref) (object.Object, error) {
	read, oldest := func() (reading, error) { return v.read(get, ref, "") }, &v.reads.objects
	var got reading
	var err error
	if ref.Kind == object.NamespaceKind {
		got, err = v.share(query{namespace: ref.Name}, sharedFor, read)
		oldest = &v.reads.namespace
	} else {
		got, err = read()
	}
	if err != nil {
		return nil, err
	}
	*oldest = min(*oldest, got.revision)
	return got.object(ref)
}

func (v *sharingView) getForHold(_ context.Context, ref object.Ref) (object.Object, error) {
	got, err := v.share(query{namespace: ref.String()}, sharedFor, func() (reading, error) { return v.read(get, ref, "for a hold") })
	if err != nil {
		return nil, err
	}
	v.reads.namespace = min(v.reads.namespace, got.revision)
	return got.object(ref)
}

func (v *sharingView) Find(ctx context.Context, index *view.Index, namespace, key string) ([]object.Object, error) {
	if index.ByName {
		return view.GetByName(ctx, v.getForHold, index, key)
	}
	keep := sharedFor
	if index.Steady {
		keep = steadyFor
	}
	for _, text := range index.Selectors(key) {
		selector, err := labels.Parse(text)
		if err != nil {
			return nil, err
		}
		got, err := v.share(query{index, namespace, text}, keep, func() (reading, error) {
			return v.read(list, object.Ref{Kind: index.Kind, Namespace: namespace}, text)
		})
		if err != nil {
			return nil, err
		}
		if !index.Steady {
			v.reads.objects = min(v.reads.objects, got.revision)
		}
		found := where(got.state, func(obj object.Object) bool {
			head := obj.Header()
			return head.Namespace == namespace && head.GroupKind() == index.Kind && selector.Matches(labels.Set(head.Labels)) && slices.Contains(index.KeysOf(obj), key)
		})
		switch {
		case len(found) > 0 && index.Reduce != nil:
			return index.Reduce(found), nil
		case len(found) > 0:
			return found, nil
		}
	}
	return nil, nil
}
