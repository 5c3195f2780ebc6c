// Package workloadgc deletes finished Workloads once their retention has run out.
//
// It wakes for finished Workloads, and reads their pods, sibling slices and
// owner only where one of those may still need the Workload. It removes
// kueue.x-k8s.io/resource-in-use and deletes the Workload, never its job.
package workloadgc

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/shared/view"
)

// Name is the handler's name everywhere.
const Name = "workloadgc"

type collector struct{ policy policy.Policy }

// New returns the handler.
func New(p policy.Policy) handler.Handler { return collector{policy: p} }

func (collector) Describe() handler.Description {
	return handler.Description{
		Name:    Name,
		Watches: []handler.Watch{{Kind: object.WorkloadKind}},
		Sweeps:  []schema.GroupKind{object.WorkloadKind},
	}
}

func (c collector) Notice(how handler.Sighting, obj object.Object) (handler.Cue, bool) {
	w, ok := obj.(*object.Workload)
	if !ok || how == handler.Deleted || !w.Finished() {
		return handler.Cue{}, false
	}
	if w.Deleting() {
		// Others' finalizers leave nothing to do, but a sweep reports them.
		return handler.Cue{Subject: w.Ref()}, how == handler.Listed || w.Holds(kueue.WorkloadFinalizer)
	}
	expiry, expires := c.expiry(w)
	return handler.Cue{Subject: w.Ref(), NotBefore: expiry}, expires
}

func (c collector) expiry(w *object.Workload) (time.Time, bool) {
	finish, _ := w.Finish()
	if c.policy.Retention == nil || finish.Since.IsZero() {
		return time.Time{}, false
	}
	return finish.Since.Add(*c.policy.Retention), true
}

func (c collector) Decide(ctx context.Context, v view.View, subject object.Ref, now time.Time) (plan.Plan, error) {
	var p plan.Plan
	w, err := view.Get[*object.Workload](ctx, v, subject)
	if err != nil || !w.Finished() {
		return p, err
	}
	change := plan.Change{Action: plan.Release, Target: w, Finalizer: kueue.WorkloadFinalizer}
	if w.Deleting() {
		change.Why = plan.Because("AlreadyDeleted", "it has finished and was deleted, but hangs on Kueue's finalizer")
	} else {
		expiry, expires := c.expiry(w)
		if !expires || now.Before(expiry) {
			p.RecheckAt = expiry
			return p, nil
		}
		finish, _ := w.Finish()
		change.Action = plan.Delete
		change.Why = plan.Because("RetentionExpired", "it finished %s ago, and the retention is %s",
			policy.FormatAge(now.Sub(finish.Since)), policy.FormatDuration(*c.policy.Retention))
	}

	if change.Action == plan.Delete || w.Holds(kueue.WorkloadFinalizer) {
		needs := needs{view: v, workload: w, now: now, minAge: c.policy.MinAge, plan: &p}
		if needs.exist(ctx) {
			return p, nil
		}
		p.Add(change)
	}
	if others := w.FinalizersExcept(kueue.WorkloadFinalizer); len(others) > 0 {
		p.Wait(w, plan.Because("ForeignFinalizer", "it stays until its other finalizers are removed: %s", strings.Join(others, ", ")))
	}
	return p, nil
}
