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

type collector struct {
	policy policy.Policy
	latest *view.Index
}

// New returns the handler.
func New(p policy.Policy) handler.Handler {
	c := collector{policy: p}
	c.latest = c.latestIndex()
	return c
}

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
	// A Namespace may set a shorter retention. That is left to sweeps, so that an event need not read it.
	r, invalid := c.retentionOf(w)
	if invalid != nil || how == handler.Listed && !r.own {
		return handler.Cue{Subject: w.Ref()}, true
	}
	return handler.Cue{Subject: w.Ref(), NotBefore: r.expiry(w)}, !r.expiry(w).IsZero()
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
		why, expired := c.expired(ctx, v, w, now, &p)
		if !expired {
			return p, nil
		}
		change.Action, change.Why = plan.Delete, why
	}

	if change.Action == plan.Delete || w.Holds(kueue.WorkloadFinalizer) {
		needs := needs{view: v, workload: w, now: now, policy: c.policy, plan: &p}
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
