// Package brakes is the ways in which people stop changes that are due: holds, caps, a pause and a budget.
//
// A brake that cannot be read is on.
package brakes

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/shared/writer"
)

// HoldKey is the label or annotation that stops every change to an object, to all that it owns, or to all in a Namespace.
const HoldKey = "epilog.dev/hold"

// maxOwnerDepth is beyond any real chain of owners, and ends a cycle.
const maxOwnerDepth = 8

// Hold returns the guard that honours holds.
func Hold(v view.View) writer.Guard {
	return func(ctx context.Context, change plan.Change) *plan.Finding {
		if change.RunsJob() {
			return nil
		}
		holder, err := Holder(ctx, v, change.Target)
		switch {
		case err != nil:
			return new(change.Unknown("whether there is a hold", err))
		case holder == nil:
			return nil
		case holder == change.Target.Header():
			return new(change.Waiting(plan.Because("Held", "it has %s", HoldKey)))
		default:
			return new(change.Waiting(plan.Because("Held", "%s %s has %s", strings.ToLower(holder.Kind), holder.Name, HoldKey)))
		}
	}
}

// Holder returns the object whose hold covers obj, or nil.
func Holder(ctx context.Context, v view.View, obj object.Object) (*object.Head, error) {
	head := obj.Header()
	if Held(head) {
		return head, nil
	}
	if head.Namespace == "" {
		return nil, nil
	}
	namespace, err := v.Get(ctx, object.NamespaceRef(head.Namespace))
	switch {
	case fault.CauseOf(err).Failure():
		return nil, fmt.Errorf("on the namespace: %w", err)
	case err == nil && Held(namespace.Header()):
		return namespace.Header(), nil
	}
	search := holdSearch{view: v, seen: sets.New[types.UID]()}
	if holder, err := search.amongOwners(ctx, head, true, maxOwnerDepth); holder != nil || err != nil {
		return holder, err
	}
	if pod, isPod := obj.(*object.Pod); isPod && kueue.Held(pod) {
		holder, err := search.onWorkloads(ctx, pod)
		if fault.Is(err, fault.WebhookDown) {
			return nil, nil // pods must not stay stuck for as long as Kueue cannot convert its Workloads
		}
		return holder, err
	}
	return nil, nil
}

type holdSearch struct {
	view view.View
	seen sets.Set[types.UID]
}

// amongOwners looks at the object's owners, and at theirs.
func (s holdSearch) amongOwners(ctx context.Context, head *object.Head, withPods bool, depth int) (*object.Head, error) {
	for _, ref := range head.Owners {
		address := head.OwnerRef(ref)
		if s.seen.Has(ref.UID) || depth == 0 || address.Kind == object.PodKind && !withPods {
			continue
		}
		s.seen.Insert(ref.UID)
		owner, err := s.metadata(ctx, address)
		switch {
		case err != nil:
			return nil, err
		case owner == nil || owner.UID != ref.UID:
		case Held(owner):
			return owner, nil
		default:
			if holder, err := s.amongOwners(ctx, owner, withPods, depth-1); holder != nil || err != nil {
				return holder, err
			}
		}
	}
	return nil, nil
}

// onWorkloads looks at the Workloads that the pod owns, because the garbage collector takes them once it has gone.
func (s holdSearch) onWorkloads(ctx context.Context, pod *object.Pod) (*object.Head, error) {
	name := cmp.Or(kueue.Group(pod), pod.AnnotationOrLabel(kueue.PrebuiltKey))
	if name == "" {
		workloads, err := s.view.Find(ctx, kueue.WorkloadsByOwner, pod.Namespace, string(pod.UID))
		if fault.CauseOf(err).Failure() {
			return nil, fmt.Errorf("on its Workload: %w", err)
		}
		for _, w := range workloads {
			if Held(w.Header()) {
				return w.Header(), nil
			}
		}
		return nil, nil
	}
	workload, err := s.metadata(ctx, object.Ref{Kind: object.WorkloadKind, Namespace: pod.Namespace, Name: name})
	if workload == nil || Held(workload) {
		return workload, err
	}
	// A hold on one member of a group is for that pod alone.
	return s.amongOwners(ctx, workload, false, maxOwnerDepth)
}

// metadata returns nil if the object is not there, or has neither a hold nor an owner.
func (s holdSearch) metadata(ctx context.Context, ref object.Ref) (*object.Head, error) {
	if ref.Validate() != nil {
		return nil, nil
	}
	found, err := s.view.Find(ctx, holdIndex(ref.Kind), ref.Namespace, ref.Key())
	if fault.CauseOf(err).Failure() {
		return nil, fmt.Errorf("on %s: %w", ref, err)
	}
	if len(found) == 0 {
		return nil, nil
	}
	return found[0].Header(), nil
}

// holdIndexes has one index for each kind, since views share listings by index.
var holdIndexes sync.Map

func holdIndex(kind schema.GroupKind) *view.Index {
	if index, known := holdIndexes.Load(kind); known {
		return index.(*view.Index)
	}
	index, _ := holdIndexes.LoadOrStore(kind, &view.Index{
		Kind: kind, ByName: true, Global: true, Selectors: view.Everything,
		Key: func(obj object.Object) string {
			if head := obj.Header(); Held(head) || len(head.Owners) > 0 {
				return head.Ref().Key()
			}
			return ""
		},
	})
	return index.(*view.Index)
}

// Held reports whether the object has a hold. It takes "yes", "True" and a ticket's number for what they must mean.
func Held(head *object.Head) bool {
	for _, marks := range []map[string]string{head.Annotations, head.Labels} {
		if value, set := marks[HoldKey]; set && on(value) {
			return true
		}
	}
	return false
}

func on(value string) bool { return !strings.EqualFold(strings.TrimSpace(value), "false") }
