package podfinalizer

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
)

// spareLastOwners keeps the pods that are due, if the group needs its Workload and would lose it with them.
func (g *group) spareLastOwners(ctx context.Context, reader handler.Reader, w *object.Workload, due which) {
	anyDue := slices.ContainsFunc(g.pods, func(pod *object.Pod) bool { return g.open(pod) && due(pod) })
	if !anyDue || w.Evicted() || !g.dependsOnLastOwner(w) {
		return
	}
	kept, err := hasOtherOwner(ctx, reader, w)
	if kept {
		return
	}
	if len(g.staying()) == 0 {
		g.releaseAbandoned(ctx, reader)
	}
	if err != nil {
		g.unread(due, err)
	}
	g.keep(due, always("LastOwner",
		"no active pod owns Workload %s yet; without its owners Kubernetes would collect it, and Kueue would kill the replacements", g.name))
}

// dependsOnLastOwner reports whether only failed or leaving pods own the Workload.
func (g *group) dependsOnLastOwner(w *object.Workload) bool {
	owners := sets.New(kueue.OwnerPods(w)...)
	return owners.Len() > 0 && !slices.ContainsFunc(g.staying(), func(pod *object.Pod) bool {
		return owners.Has(pod.UID) && kueue.Active(pod) && (kueue.Held(pod) || !pod.Deleting())
	})
}

// hasOtherOwner reports whether something that is no pod, such as a StatefulSet, keeps the Workload from being collected.
func hasOtherOwner(ctx context.Context, reader handler.Reader, w *object.Workload) (bool, error) {
	var unread error
	for _, ref := range w.Owners {
		if w.OwnerRef(ref).Kind == object.PodKind {
			continue
		}
		owner, err := handler.Owner(ctx, reader, &w.Head, ref)
		if owner != nil && !owner.Header().Deleting() {
			return true, nil
		}
		unread = cmp.Or(unread, err)
	}
	return false, unread
}

// releaseAbandoned is for a serving group whose pods are all leaving. Those whose controller is deleted will get no replacement.
func (g *group) releaseAbandoned(ctx context.Context, reader handler.Reader) {
	read := sets.New[types.UID]()
	for _, pod := range g.pods {
		ref := pod.Controller()
		if ref == nil || read.Has(ref.UID) {
			continue
		}
		read.Insert(ref.UID)
		itsPods := func(other *object.Pod) bool { return other.Controller() != nil && other.Controller().UID == ref.UID }
		controller, err := handler.Owner(ctx, reader, &pod.Head, *ref)
		switch {
		case err != nil:
			g.unread(itsPods, err)
		case controller == nil || controller.Header().Deleting():
			g.release(itsPods, always("ControllerDeleted", "all pods of group %s have ended and are deleted, and %s %s is deleted too", g.name, ref.Kind, ref.Name))
		}
	}
}
