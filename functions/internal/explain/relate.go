package explain

import (
	"context"
	"fmt"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
)

// relate adds the objects that bear on a node's.
func (q *inquiry) relate(ctx context.Context, n *Node) {
	switch obj := n.Object.(type) {
	case *object.Pod:
		q.relatePod(ctx, n, obj)
	case *object.Workload:
		q.relateWorkload(ctx, n, obj)
	case *object.Job:
		q.find(ctx, n, kueue.WorkloadsByOwner, string(obj.UID))
		q.find(ctx, n, batch.PodsByJob, string(obj.UID))
	default:
		switch obj.Header().GroupKind() {
		case object.NamespaceKind:
			q.surveyNamespace(ctx, n)
		case object.ClusterQueueKind:
			q.surveyQueue(ctx, n)
		default:
			q.find(ctx, n, kueue.WorkloadsByOwner, string(obj.Header().UID))
		}
	}
}

func (q *inquiry) relatePod(ctx context.Context, n *Node, pod *object.Pod) {
	switch group := kueue.Group(pod); {
	case group != "":
		w, err := q.reader.Get(ctx, object.Ref{Kind: object.WorkloadKind, Namespace: pod.Namespace, Name: group})
		if err == nil {
			// The Workload is in the tree already if that is where the pod was reached from.
			q.adopt(n, w)
			n = q.nodes[w.Header().Ref()]
		} else if !fault.Is(err, fault.Gone) {
			q.unread(n, "its Workload", err)
		}
		q.find(ctx, n, kueue.PodsByGroup, group)
	case kueue.Held(pod) || pod.Labels[kueue.ManagedLabel] != "":
		q.find(ctx, n, kueue.WorkloadsByOwner, string(pod.UID))
	default:
		q.relateController(ctx, n)
	}
}

func (q *inquiry) relateWorkload(ctx context.Context, n *Node, w *object.Workload) {
	if kueue.ForGroup(w) {
		q.find(ctx, n, kueue.PodsByGroup, w.Name)
	} else if !q.relateController(ctx, n) && w.Labels[kueue.JobUIDLabel] != "" {
		q.find(ctx, n, batch.PodsByJob, w.Labels[kueue.JobUIDLabel])
	}
}

// relateController reports whether the object has a controller that exists.
func (q *inquiry) relateController(ctx context.Context, n *Node) bool {
	head := n.Object.Header()
	ref := head.Controller()
	if ref == nil {
		return false
	}
	owner, err := handler.Owner(ctx, q.reader, head, *ref)
	switch {
	case err != nil:
		q.unread(n, "its owner", err)
	case owner == nil:
		n.Facts = append(n.Facts, fmt.Sprintf("its owner, %s %s, is gone", ref.Kind, ref.Name))
	default:
		if child := q.adopt(n, owner); child != nil {
			q.relate(ctx, child)
		}
	}
	return owner != nil
}

func (q *inquiry) find(ctx context.Context, n *Node, index *handler.Index, key string) {
	found, err := q.reader.Find(ctx, index.Query(n.Object.Header().Namespace, key))
	q.unread(n, "related "+index.Kind.Kind+"s", err)
	for _, obj := range found {
		q.adopt(n, obj)
	}
}
