package jobrunner

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// controlledByJob reports whether the pod names a batch Job as its controller.
func controlledByJob(pod *object.Pod) bool {
	controller := pod.Controller()
	return controller != nil && pod.OwnerRef(*controller).Kind == object.JobKind
}

// runnerJobOf returns the pod's controller if that is an existing Job that jobrunner runs, and otherwise nil.
// Nothing else proves that a pod is jobrunner's, since labels and annotations are easily copied.
func runnerJobOf(ctx context.Context, reader handler.Reader, pod *object.Pod) (*object.Job, error) {
	if !controlledByJob(pod) {
		return nil, nil
	}
	owner, err := handler.Owner(ctx, reader, &pod.Head, *pod.Controller())
	if job, isJob := owner.(*object.Job); isJob && job.Spec.ManagedBy == batch.RunnerName {
		return job, nil
	}
	return nil, err
}

// releaseOrphans reads each pod's Job again, because it may have been created after the decision read the Job of that name.
func releaseOrphans(ctx context.Context, reader handler.Reader, pods []*object.Pod, p *handler.Plan) error {
	owned := map[types.UID]bool{}
	for _, pod := range filter(pods, held) {
		var owner types.UID
		if controlledByJob(pod) {
			owner = pod.Controller().UID
		}
		if _, asked := owned[owner]; !asked {
			job, err := runnerJobOf(ctx, reader, pod)
			if err != nil {
				return err
			}
			owned[owner] = job != nil
		}
		if !owned[owner] {
			p.Add(releaseOrphan(pod))
		}
	}
	return nil
}

// releaseOrphan takes back jobrunner's finalizer, which nothing else would. The pod may be anyone's, so it is never stopped.
func releaseOrphan(pod *object.Pod) handler.Change {
	return untrack(pod, handler.Because("JobOver", "it belongs to no Job that jobrunner runs"))
}

// releaseAll releases the pods of a Job that will count no more. Those that nothing will ever start are deleted.
func releaseAll(pods []*object.Pod, p *handler.Plan) {
	why := handler.Because("JobOver", "its Job has ended or is being deleted")
	for _, pod := range pods {
		if (gated(pod) || stopped(pod)) && !pod.Deleting() {
			p.Add(stop(pod, why))
			continue
		}
		p.Add(untrack(pod, why))
	}
}

// decideUnlisted is for a held pod that no Job finds, because its label is gone or does not name its controller.
func decideUnlisted(ctx context.Context, reader handler.Reader, ref object.Ref) (handler.Plan, error) {
	var p handler.Plan
	pod, err := handler.Get[*object.Pod](ctx, reader, ref)
	if err != nil || !held(pod) {
		return p, err
	}
	job, err := runnerJobOf(ctx, reader, pod)
	if err != nil {
		return p, err
	}
	if job == nil {
		p.Add(releaseOrphan(pod))
		return p, nil
	}
	switch label := labelFor(pod.Controller().Name); {
	case pod.Labels[TrackedLabel] == label:
	case pod.Terminal() && (markedCounted(pod) || stopped(pod) || batch.Recorded(job, pod) || job.Ended() || job.Deleting()):
		// A release leaves such a pod if a webhook puts the finalizer back. With its label, the pod would count twice.
		p.Add(release(pod, handler.Because("Untracked", "it has ended, and its Job no longer follows it")))
	default:
		p.Add(handler.Change{
			Action: handler.ActionUpdate, Target: pod, Why: handler.Because("Relabelled", "it had lost the label %s", TrackedLabel),
			Ops: []handler.Op{handler.Patch{Labels: map[string]*string{TrackedLabel: &label}}},
		})
	}
	return p, nil
}
