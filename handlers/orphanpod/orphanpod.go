// Package orphanpod releases the Job controller's finalizer from pods that no Job will count.
//
// It reads the pod and then its Job, and removes batch.kubernetes.io/job-tracking.
// It never releases an uncounted pod of a live Job, which would run its work again.
package orphanpod

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/shared/view"
)

// Name is the handler's name everywhere.
const Name = "orphanpod"

type orphans struct{ minAge time.Duration }

// New returns the handler.
func New(p policy.Policy) handler.Handler { return orphans{minAge: p.MinAge} }

func (orphans) Describe() handler.Description {
	return handler.Description{
		Name:    Name,
		Watches: []handler.Watch{{Kind: object.PodKind, Selector: batch.JobUIDLabel}},
		Sweeps:  []schema.GroupKind{object.PodKind},
	}
}

func (h orphans) Notice(how handler.Sighting, obj object.Object) (handler.Cue, bool) {
	pod, ok := obj.(*object.Pod)
	if !ok || how == handler.Deleted || !pod.Holds(batch.TrackingFinalizer) {
		return handler.Cue{}, false
	}
	cue := handler.Cue{Subject: pod.Ref()}
	if how == handler.Listed || pod.Deleting() || pod.Controller() == nil {
		return cue, true
	}
	// Every Job's pod ends with the finalizer on, and a working controller takes it off within seconds.
	cue.NotBefore = object.LastTransition(pod).Add(h.minAge)
	return cue, pod.Terminal()
}

func (h orphans) Decide(ctx context.Context, v view.View, subject object.Ref, now time.Time) (plan.Plan, error) {
	var p plan.Plan
	pod, err := view.Get[*object.Pod](ctx, v, subject)
	if err != nil || !pod.Holds(batch.TrackingFinalizer) {
		return p, err
	}
	lingers := pod.Terminal() || pod.Deleting()
	release := func(why plan.Why) {
		p.Add(plan.Change{Action: plan.Release, Target: pod, Finalizer: batch.TrackingFinalizer, Why: why})
	}
	wait := func(why plan.Why) {
		if lingers {
			p.Wait(pod, why)
		}
	}

	var owner object.Object
	if controller := pod.Controller(); controller != nil {
		if pod.OwnerRef(*controller).Kind != object.JobKind {
			wait(plan.Because("ForeignController", "its controller is a %s, not a Job", controller.Kind))
			return p, nil
		}
		if !lingers && view.Lately(ctx, v, batch.RunningJobs, pod.Namespace, controller.UID) {
			return p, nil
		}
		if owner, err = view.Owner(ctx, v, &pod.Head, *controller); err != nil {
			p.Unread(pod, err)
			return p, nil
		}
	}

	switch job, exists := owner.(*object.Job); {
	case !exists && now.Before(pod.Created.Add(h.minAge)):
		p.Wait(pod, plan.Because("TooYoung", "it has no Job, but is under %s old", policy.FormatDuration(h.minAge)))
		p.Recheck(pod.Created.Add(h.minAge))
	case !exists:
		release(plan.Because("JobGone", "it has no Job that could count it"))
	case !batch.BuiltIn(job):
		wait(plan.Because("ForeignManager", "Job %s is managed by %s", job.Name, job.Spec.ManagedBy))
	case job.Ended():
		release(plan.Because("JobEnded", "Job %s has ended", job.Name))
	case job.Deleting():
		release(plan.Because("JobDeleted", "Job %s is being deleted", job.Name))
	case batch.Recorded(job, pod):
		release(plan.Because("Counted", "Job %s has recorded its outcome", job.Name))
	default:
		wait(plan.Because("Uncounted", "Job %s has yet to count it, and without it would run its work again", job.Name))
	}
	return p, nil
}
