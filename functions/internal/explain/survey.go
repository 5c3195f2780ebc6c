package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
)

// examplesEach is how many objects are shown of those that are in a namespace for the same reason.
const examplesEach = 2

// surveyNamespace previews a sweep of the namespace, and keeps examples of each thing that it finds.
func (q *inquiry) surveyNamespace(ctx context.Context, n *Node) {
	counts := map[string]int{}
	note := func(obj object.Object, what string) {
		q.mu.Lock()
		defer q.mu.Unlock()
		what = obj.Header().Kind + "s " + what
		if counts[what]++; counts[what] <= examplesEach {
			q.adopt(n, obj)
		}
	}
	config := q.Config
	config.Scope = object.Scope{Namespaces: []string{n.Object.Header().Name}}
	config.Report = func(f handler.Finding) { note(f.Object, fmt.Sprintf("%s (%s)", heading(f.State), f.Reason)) }
	config.OnPage = func(_ schema.GroupKind, objects []object.Object) {
		for _, obj := range objects {
			if head := obj.Header(); head.Deleting() && len(head.Finalizers) > 0 {
				note(obj, "deleted but still held by "+strings.Join(head.Finalizers, " and "))
			}
		}
	}
	q.unread(n, "all that is in it", engine.New(config).Sweep(ctx).Err)

	for _, what := range slices.Sorted(maps.Keys(counts)) {
		n.Facts = append(n.Facts, fmt.Sprintf("%s: %d", what, counts[what]))
	}
	switch deleting := n.Object.Header().Deleting(); {
	case deleting && len(counts) == 0:
		n.Facts = append(n.Facts, "no pod or Workload holds it; its status.conditions say what does")
	case len(counts) == 0:
		n.Facts = append(n.Facts, "no pod or Workload in it is stuck, or due for a change")
	case deleting:
		n.Facts = append(n.Facts, "it goes once these objects have gone; do not remove its own finalizer, which would only hide them")
	}
}

func (q *inquiry) surveyQueue(ctx context.Context, n *Node) {
	err := engine.Visit(ctx, q.Config.Source, q.Config.Scope, object.WorkloadKind, func(obj object.Object) {
		q.unread(n, "one of its Workloads", obj.Header().Malformed)
		if quota := kueue.ReservationOf(obj.(*object.Workload)); quota != nil && quota.ClusterQueue == n.Object.Header().Name {
			q.adopt(n, obj)
		}
	})
	q.unread(n, "its Workloads", err)
}

// sumUpQueue leaves only the Workloads that are not simply running, and says how much of the quota is theirs.
func (q *inquiry) sumUpQueue(ctx context.Context, n *Node) {
	var workloads []*object.Workload
	var returned handler.Quotas
	n.Children = slices.DeleteFunc(n.Children, func(child *Node) bool {
		w := child.Object.(*object.Workload)
		workloads = append(workloads, w)
		for _, f := range child.Findings {
			returned.Add(f.Quota)
		}
		return len(child.Findings) == 0 && !q.outlivesOwner(ctx, w)
	})
	held, holders := kueue.HeldBy(workloads)
	for _, quota := range held {
		n.Facts = append(n.Facts, fmt.Sprintf("in %s, %s %s", q.Config.Scope, plural(holders, "Workload holds", "Workloads hold"), quota))
	}
	for _, quota := range returned {
		n.Facts = append(n.Facts, fmt.Sprintf("of that, epilog would return %s, which dead work holds", quota))
	}
	if len(n.Children) == 0 {
		n.Facts = append(n.Facts, "no dead work holds any of its quota in "+q.Config.Scope.String())
	}
}

// outlivesOwner reports whether the Workload's job has ended without Kueue having finished it.
func (q *inquiry) outlivesOwner(ctx context.Context, w *object.Workload) bool {
	ref := w.Controller()
	if ref == nil || w.Finished() || w.OwnerRef(*ref).Kind == object.JobKind && handler.SeenRecently(ctx, q.reader, batch.RunningJobs, w.Namespace, ref.UID) {
		return false
	}
	owner, _ := handler.Owner(ctx, q.reader, &w.Head, *ref) // orphanworkload has reported a failure
	return object.Ended(owner)
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
