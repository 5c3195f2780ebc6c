package workloadgc

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
)

// chainOfOwner is a subject: the slices of one owner that replace another, named by the owner's UID.
// Each depends on all the others, so to decide them one by one would take time by the square of their number.
var chainOfOwner = schema.GroupKind{Kind: "SliceChainOfOwner"}

// chainOf returns the UID of the owner in whose chain the Workload is decided, or "".
func chainOf(w *object.Workload) string {
	if _, linked := kueue.Replaces(w); !linked || w.Controller() == nil || kueue.Variant(w) {
		return ""
	}
	return string(w.Controller().UID)
}

func cueFor(w *object.Workload) handler.Cue {
	if owner := chainOf(w); owner != "" {
		return handler.Cue{Subject: object.Ref{Kind: chainOfOwner, Namespace: w.Namespace, Name: owner}, Divisible: true}
	}
	return handler.Cue{Subject: w.Ref()}
}

// chains spares a sweep a listing for each job that has ended and whose slices are all kept.
var chains = &view.Index{
	Kind: object.WorkloadKind, Steady: true, Selectors: view.Everything,
	Key: func(obj object.Object) string { return chainOf(obj.(*object.Workload)) },
}

func (c collector) decideChain(ctx context.Context, v view.View, subject object.Ref, now time.Time) (plan.Plan, error) {
	var lately []*object.Workload
	if !view.IsThrifty(ctx) {
		var err error
		lately, err = view.Find[*object.Workload](ctx, v, chains, subject.Namespace, subject.Name)
		if err != nil {
			return plan.Plan{}, err
		}
		if p, kept := c.allKept(ctx, v, lately, now); kept {
			return p, nil
		}
	}
	workloads, err := readFamily(ctx, v, subject, lately)
	if err != nil {
		return plan.Plan{}, err
	}

	var all plan.Plan
	siblings := newFamily(workloads)
	for _, w := range workloads {
		if !w.Finished() || chainOf(w) == "" {
			continue
		}
		one := c.decide(ctx, v, w, siblings, now)
		for _, change := range slices.Concat(one.Stages...) {
			all.Add(change)
		}
		all.Notes = append(all.Notes, one.Notes...)
		all.Provisional = all.Provisional || one.Provisional
		all.Recheck(one.RecheckAt)
	}
	return all, nil
}

// allKept reports whether every slice has finished and is kept by its retention, and gives the plan that says so.
func (c collector) allKept(ctx context.Context, v view.View, chain []*object.Workload, now time.Time) (plan.Plan, bool) {
	var p plan.Plan
	for _, w := range chain {
		if !w.Finished() || w.Deleting() {
			return plan.Plan{}, false
		}
		if _, expired := c.expired(ctx, v, w, now, &p); expired {
			return plan.Plan{}, false
		}
	}
	return p, len(chain) > 0
}

// readFamily reads an owner's Workloads afresh. The listing goes by Kueue's
// label, so it adds the slices that were seen lately and lack that label.
func readFamily(ctx context.Context, v view.View, subject object.Ref, lately []*object.Workload) ([]*object.Workload, error) {
	workloads, err := view.Find[*object.Workload](ctx, v, kueue.WorkloadsByOwner, subject.Namespace, subject.Name)
	if err != nil {
		return nil, err
	}
	listed := kueue.NewSiblings(workloads)
	for _, seen := range lately {
		if listed[seen.Ref()] != nil || seen.Labels[kueue.JobUIDLabel] == subject.Name {
			continue
		}
		w, err := view.Get[*object.Workload](ctx, v, seen.Ref())
		if err != nil && !fault.Is(err, fault.Gone) {
			return nil, err
		}
		if err == nil && chainOf(w) == subject.Name {
			workloads = append(workloads, w)
		}
	}
	return workloads, nil
}
