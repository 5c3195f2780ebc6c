package jobrunner

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
)

// releaseOrphans reads each pod's Job again. The one read before the pods may have been replaced by theirs since.
func releaseOrphans(ctx context.Context, v view.View, pods []*object.Pod, p *plan.Plan) error {
	gone := map[types.UID]bool{}
	for _, pod := range pods {
		if ref := pod.Controller(); ref != nil {
			if _, asked := gone[ref.UID]; !asked {
				owner, err := view.Owner(ctx, v, &pod.Head, *ref)
				if err != nil {
					return err
				}
				gone[ref.UID] = owner == nil
			}
			if !gone[ref.UID] {
				continue
			}
		}
		abandon([]*object.Pod{pod}, p)
	}
	return nil
}

// abandon lets go of pods that no Job will count. Those that nothing will ever start are deleted.
func abandon(pods []*object.Pod, p *plan.Plan) {
	why := plan.Because("JobOver", "its Job has ended, is being deleted or is gone")
	for _, pod := range pods {
		if (gated(pod) || stopped(pod)) && !pod.Deleting() {
			p.Add(stop(pod, why))
			continue
		}
		change := release(pod, why)
		change.Edit.Labels = untracked
		p.Add(change)
	}
}

// decideUnlabelled is for a pod from which someone has removed the label, so that its Job no longer sees it.
func decideUnlabelled(ctx context.Context, v view.View, ref object.Ref) (plan.Plan, error) {
	var p plan.Plan
	pod, err := view.Get[*object.Pod](ctx, v, ref)
	if err != nil || !pod.Holds(batch.RunnerFinalizer) || pod.Labels[TrackedLabel] != "" {
		return p, err
	}
	controller := pod.Controller()
	if controller == nil {
		abandon([]*object.Pod{pod}, &p)
		return p, nil
	}
	p.Add(plan.Change{
		Action: plan.Update, Target: pod, Why: plan.Because("Relabelled", "it had lost the label %s", TrackedLabel),
		Edit: &plan.PodEdit{Labels: map[string]*string{TrackedLabel: new(labelFor(controller.Name))}},
	})
	return p, nil
}
