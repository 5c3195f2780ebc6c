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
	"github.com/epilog-k8s/epilog/shared/policy"
)

// Name is the handler's name everywhere.
const Name = "workloadgc"

type collector struct {
	policy policy.Policy
	latest *handler.Index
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

func (c collector) Filter(how handler.EventType, obj object.Object) (handler.Request, bool) {
	w, ok := obj.(*object.Workload)
	if !ok || how == handler.Deleted || !w.Finished() {
		return handler.Request{}, false
	}
	request := requestFor(w)
	if w.Deleting() {
		// Others' finalizers leave nothing to do, but a sweep reports them.
		return request, how == handler.Listed || w.Holds(kueue.WorkloadFinalizer)
	}
	if kueue.Variant(w) && how != handler.Listed {
		return handler.Request{}, false // only a sweep finds one that has outlived its parent
	}
	// It must expire under each outcome that it may have, so any of them gives a time before which it stays.
	r, invalid := c.retentionOf(w, policy.PossibleOutcomes(w)[0])
	// A Namespace may set a shorter retention. That is left to sweeps, so that an event need not read it.
	if invalid != nil || how == handler.Listed && !r.fixed {
		return request, true
	}
	request.NotBefore = r.expiry(w)
	return request, !request.NotBefore.IsZero()
}

func (c collector) Decide(ctx context.Context, reader handler.Reader, subject object.Ref, now time.Time) (handler.Plan, error) {
	if subject.Kind == chainOfOwner {
		return c.decideChain(ctx, reader, subject, now)
	}
	w, err := handler.Get[*object.Workload](ctx, reader, subject)
	if err != nil || !w.Finished() {
		return handler.Plan{}, err
	}
	return c.decide(ctx, reader, w, nil, now), nil
}

// decide makes the plan for one finished Workload. If its family is nil, that is read when it is needed.
func (c collector) decide(ctx context.Context, reader handler.Reader, w *object.Workload, known *family, now time.Time) handler.Plan {
	var p handler.Plan
	var change handler.Change
	if w.Deleting() {
		change = kueue.Release(w, kueue.WorkloadFinalizer, handler.Because("AlreadyDeleted", "it has finished and was deleted, but hangs on Kueue's finalizer"))
	} else {
		if kueue.Variant(w) && followsParent(ctx, reader, w, &p) {
			return p
		}
		why, expired := c.expired(ctx, reader, w, now, &p)
		if !expired {
			return p
		}
		change = kueue.Collect(w, why)
	}

	if change.Action == handler.ActionDelete || w.Holds(kueue.WorkloadFinalizer) {
		needs := needs{reader: reader, workload: w, known: known, now: now, policy: c.policy, plan: &p}
		if needs.exist(ctx) {
			return p
		}
		p.Add(change)
	}
	if others := w.FinalizersExcept(kueue.WorkloadFinalizer); len(others) > 0 {
		p.Wait(w, handler.Because("ForeignFinalizer", "it stays until its other finalizers are removed: %s", strings.Join(others, ", ")))
	}
	return p
}

// parents lets a sweep see from one listing which parents exist, without a read for each variant.
var parents = handler.Presence(object.WorkloadKind, kueue.ParentWorkloads, func(object.Object) bool { return true })

// followsParent reports whether a variant's parent may still be there. Until that
// goes Kueue would make the variant again, and then the garbage collector takes it.
func followsParent(ctx context.Context, reader handler.Reader, variant *object.Workload, p *handler.Plan) bool {
	ref := *variant.Controller()
	if handler.SeenRecently(ctx, reader, parents, variant.Namespace, ref.UID) {
		return true
	}
	parent, err := handler.Owner(ctx, reader, &variant.Head, ref)
	if err != nil {
		p.Unread(variant, err)
	}
	return err != nil || parent != nil
}
