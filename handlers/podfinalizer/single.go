package podfinalizer

import (
	"context"
	"slices"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
)

// decideSingle decides about a pod that is in no group, and so is never replaced.
func decideSingle(ctx context.Context, v view.View, ref object.Ref) (plan.Plan, error) {
	var p plan.Plan
	pod, err := view.Get[*object.Pod](ctx, v, ref)
	if err != nil || !lingers(pod) || kueue.Group(pod) != "" {
		return p, err
	}
	switch {
	case !over(pod):
		p.Wait(pod, stillRunning(pod))
		return p, nil
	case pod.Deleting():
		p.Add(release(pod, plan.Because("PodDeleted", "the pod was deleted and is not running")))
		return p, nil
	}

	// Kueue learns the outcome from the pod, so the pod must stay until the Workload has it.
	workloads, err := workloadsOf(ctx, v, pod)
	unfinished := slices.IndexFunc(workloads, func(w *object.Workload) bool { return !w.Finished() })
	switch {
	case err != nil:
		p.Unread(pod, err)
	case len(workloads) == 0:
		p.Wait(pod, plan.Because("NoWorkload", "no Workload has recorded the pod's end; it is released once it is deleted"))
	case unfinished >= 0:
		p.Wait(pod, plan.Because("WorkloadUnfinished", "Kueue has not yet finished Workload %s", workloads[unfinished].Name))
	default:
		p.Add(release(pod, plan.Because("WorkloadFinished", "Workload %s has finished", workloads[0].Name)))
	}
	return p, nil
}

func workloadsOf(ctx context.Context, v view.View, pod *object.Pod) ([]*object.Workload, error) {
	prebuilt := pod.AnnotationOrLabel(kueue.PrebuiltKey)
	if prebuilt == "" {
		return view.Find[*object.Workload](ctx, v, kueue.WorkloadsByOwner, pod.Namespace, string(pod.UID))
	}
	w, err := view.Get[*object.Workload](ctx, v, object.Ref{Kind: object.WorkloadKind, Namespace: pod.Namespace, Name: prebuilt})
	switch {
	case fault.Is(err, fault.Gone):
		return nil, nil
	case err != nil:
		return nil, err
	case len(w.Owners) > 0 && !slices.Contains(kueue.OwnerPods(w), pod.UID):
		return nil, nil // its end is someone else's
	default:
		return []*object.Workload{w}, nil
	}
}
