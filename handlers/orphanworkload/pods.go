package orphanworkload

import (
	"context"
	"slices"
	"strings"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
)

// allPods is what it takes, since an annotation cannot be selected on. Only proven orphans get this far.
var allPods = &view.Index{Kind: object.PodKind, Selectors: view.Everything, Key: func(object.Object) string { return "all" }}

// podsOver reports whether no pod of the Workload runs or may yet run.
func podsOver(ctx context.Context, v view.View, w *object.Workload, p *plan.Plan) bool {
	pods, err := podsOf(ctx, v, w)
	if err != nil {
		p.Unread(w, err)
		return false
	}
	for _, pod := range pods {
		if !pod.Terminal() && (pod.Bound() || !pod.Deleting()) {
			p.Wait(w, plan.Because("PodsRunning", "its owner is gone, but pod %s has not ended", pod.Name))
			return false
		}
	}
	// Kueue names a Workload after its owner's kind. Of other kinds than these, finding no pod proves nothing.
	if len(w.Owners) == 0 && len(pods) == 0 && !strings.HasPrefix(w.Name, "job-") && !strings.HasPrefix(w.Name, "pod-") {
		p.Doubt(w, plan.Because("PodsUntraceable", "it has lost its owner, and nothing shows which pods are its"))
		return false
	}
	return true
}

func podsOf(ctx context.Context, v view.View, w *object.Workload) ([]*object.Pod, error) {
	pods, err := view.Find[*object.Pod](ctx, v, allPods, w.Namespace, "all")
	owners := []string{w.Labels[kueue.JobUIDLabel]}
	for _, ref := range w.Owners {
		owners = append(owners, string(ref.UID))
	}
	return slices.DeleteFunc(pods, func(pod *object.Pod) bool { return !belongs(pod, w, owners) }), err
}

func belongs(pod *object.Pod, w *object.Workload, ownerUIDs []string) bool {
	uids := []string{string(pod.UID), pod.Labels[batch.JobUIDLabel], pod.Labels[batch.OldJobUIDLabel]}
	for _, ref := range pod.Owners {
		uids = append(uids, string(ref.UID))
	}
	names := []string{pod.Annotations[kueue.WorkloadAnnotation], kueue.Group(pod), pod.AnnotationOrLabel(kueue.PrebuiltKey)}
	firstSlice := pod.Annotations[kueue.FirstSliceAnnotation]

	return slices.Contains(names, w.Name) ||
		firstSlice != "" && (firstSlice == w.Name || firstSlice == w.Annotations[kueue.FirstSliceAnnotation]) ||
		slices.ContainsFunc(uids, func(uid string) bool { return uid != "" && slices.Contains(ownerUIDs, uid) })
}
