package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
)

// maxOwnerDepth is beyond any real chain of owners.
const maxOwnerDepth = 8

// Holder returns the object whose hold covers obj, or nil.
func Holder(ctx context.Context, reader handler.Reader, obj object.Object) (*object.Head, error) {
	head := obj.Header()
	if policy.Held(head) {
		return head, nil
	}
	if head.Namespace == "" {
		return nil, nil
	}
	search := holdSearch{reader: reader, seen: sets.New[types.UID]()}
	namespace, err := search.metadata(ctx, object.NamespaceRef(head.Namespace))
	if err != nil || namespace != nil && policy.Held(namespace) {
		return namespace, err
	}
	if holder, err := search.amongOwners(ctx, head, true, maxOwnerDepth); holder != nil || err != nil {
		return holder, err
	}
	if pod, isPod := obj.(*object.Pod); isPod && kueue.Held(pod) {
		return search.onWorkloads(ctx, pod)
	}
	return search.onWorkload(ctx, head)
}

// workloadUnread is the failure to read a pod's Workload itself.
type workloadUnread struct{ error }

func (e workloadUnread) Unwrap() error { return e.error }

// kueueCannotConvert reports whether all that hides a hold is that Kueue's conversion webhook is down.
func kueueCannotConvert(err error) bool {
	_, unread := errors.AsType[workloadUnread](err)
	return unread && fault.Is(err, fault.WebhookDown)
}

type holdSearch struct {
	reader handler.Reader
	seen   sets.Set[types.UID]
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
		case policy.Held(owner):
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
		workloads, err := s.reader.Find(ctx, kueue.WorkloadsByOwner.Query(pod.Namespace, string(pod.UID)))
		if fault.CauseOf(err).Failure() {
			return nil, workloadUnread{fmt.Errorf("on its Workload: %w", err)}
		}
		for _, w := range workloads {
			if holder, err := s.onWorkload(ctx, w.Header()); holder != nil || err != nil {
				return holder, err
			}
		}
		return nil, nil
	}
	workload, err := s.metadata(ctx, object.Ref{Kind: object.WorkloadKind, Namespace: pod.Namespace, Name: name})
	if err != nil {
		return nil, workloadUnread{err}
	}
	if workload == nil {
		return nil, nil
	}
	if holder, err := s.onWorkload(ctx, workload); holder != nil || err != nil {
		return holder, err
	}
	// A hold on one member of a group is for that pod alone.
	return s.amongOwners(ctx, workload, false, maxOwnerDepth)
}

// onWorkload looks at a Workload and at its variants, if it has any, because those end and go with it.
func (s holdSearch) onWorkload(ctx context.Context, workload *object.Head) (*object.Head, error) {
	if policy.Held(workload) {
		return workload, nil
	}
	variants, err := kueue.Variants(ctx, s.reader, workload)
	if fault.CauseOf(err).Failure() {
		return nil, fmt.Errorf("on the variants of %s: %w", workload.Ref(), err)
	}
	for _, variant := range variants {
		if policy.Held(&variant.Head) {
			return &variant.Head, nil
		}
	}
	return nil, nil
}

// metadata returns nil if the object is not there, and may do so if it has neither a hold nor an owner.
func (s holdSearch) metadata(ctx context.Context, ref object.Ref) (*object.Head, error) {
	if ref.Validate() != nil {
		return nil, nil
	}
	head, err := handler.Metadata(ctx, s.reader, ref)
	if fault.CauseOf(err).Failure() {
		return nil, fmt.Errorf("on %s: %w", ref, err)
	}
	return head, nil
}
