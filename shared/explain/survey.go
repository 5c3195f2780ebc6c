package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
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
	config.Writer.Scope = object.Scope{Namespaces: []string{n.Object.Header().Name}}
	config.Report = func(f plan.Finding) { note(f.Object, fmt.Sprintf("%s (%s)", heading(f.State), f.Reason)) }
	config.Source = listener{q.Config.Source, func(obj object.Object) {
		if head := obj.Header(); head.Deleting() && len(head.Finalizers) > 0 {
			note(obj, "deleted but still held by "+strings.Join(head.Finalizers, " and "))
		}
	}}
	q.unread(n, "all that is in it", dispatch.New(config).Sweep(ctx).Err)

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

// listener shows someone every object that is listed.
type listener struct {
	view.Source
	show func(object.Object)
}

func (l listener) List(ctx context.Context, kind schema.GroupKind, namespace, token string) (view.Page, error) {
	page, err := l.Source.List(ctx, kind, namespace, token)
	for _, obj := range page.Objects {
		l.show(obj)
	}
	return page, err
}

func (q *inquiry) surveyQueue(ctx context.Context, n *Node) {
	for _, namespace := range q.Config.Writer.Scope.Parts() {
		for token := ""; ; {
			page, err := q.Config.Source.List(ctx, object.WorkloadKind, namespace, token)
			q.unread(n, "its Workloads", err)
			for _, obj := range page.Objects {
				if quota := kueue.ReservationOf(obj.(*object.Workload)); quota != nil && quota.ClusterQueue == n.Object.Header().Name {
					q.adopt(n, obj)
				}
			}
			if token = page.Next; token == "" {
				break
			}
		}
	}
}

// sumUpQueue leaves only the Workloads that are not simply running, and says how much of the quota is theirs.
func (q *inquiry) sumUpQueue(ctx context.Context, n *Node) {
	var workloads []*object.Workload
	var returned kueue.Quotas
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
		n.Facts = append(n.Facts, fmt.Sprintf("in %s, %s %s", q.Config.Writer.Scope, plural(holders, "Workload holds", "Workloads hold"), quota))
	}
	for _, quota := range returned {
		n.Facts = append(n.Facts, fmt.Sprintf("of that, epilog would return %s, which dead work holds", quota))
	}
	if len(n.Children) == 0 {
		n.Facts = append(n.Facts, "no dead work holds any of its quota in "+q.Config.Writer.Scope.String())
	}
}

// outlivesOwner reports whether the Workload's job has ended without Kueue having finished it.
func (q *inquiry) outlivesOwner(ctx context.Context, w *object.Workload) bool {
	ref := w.Controller()
	if ref == nil || w.Finished() || w.OwnerRef(*ref).Kind == object.JobKind && view.Lately(ctx, q.view, batch.RunningJobs, w.Namespace, ref.UID) {
		return false
	}
	owner, _ := view.Owner(ctx, q.view, &w.Head, *ref) // orphanworkload has reported a failure
	return object.Ended(owner)
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
