package workloadgc

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
)

// chainOfOwner is a subject: the slices of one owner that replace another, named by the owner's UID.
// Each depends on all the others, so deciding them one by one would take quadratic time.
var chainOfOwner = schema.GroupKind{Kind: "SliceChainOfOwner"}

// chainOf returns the UID of the owner in whose chain the Workload is decided, or "".
func chainOf(w *object.Workload) string {
	if _, linked := kueue.Replaces(w); !linked || w.Controller() == nil || kueue.Variant(w) {
		return ""
	}
	return string(w.Controller().UID)
}

func requestFor(w *object.Workload) handler.Request {
	if owner := chainOf(w); owner != "" {
		return handler.Request{Subject: object.Ref{Kind: chainOfOwner, Namespace: w.Namespace, Name: owner}, Divisible: true}
	}
	return handler.Request{Subject: w.Ref()}
}

// chains lets a sweep see from one listing that a job's slices are all kept, without a listing for each job.
var chains = &handler.Index{
	Kind: object.WorkloadKind,
	Key:  func(obj object.Object) string { return chainOf(obj.(*object.Workload)) },
}

func (c collector) decideChain(ctx context.Context, reader handler.Reader, subject object.Ref, now time.Time) (handler.Plan, error) {
	cached, err := handler.Find[*object.Workload](ctx, reader, handler.Query{
		Index: chains, Namespace: subject.Namespace, Key: subject.Name, Freshness: handler.Stale, OnlyInSweeps: true,
	})
	if err != nil && !fault.Is(err, fault.Deferred) {
		return handler.Plan{}, err
	}
	if p, kept := c.allKept(ctx, reader, cached, now); kept {
		return p, nil
	}
	workloads, err := readFamily(ctx, reader, subject, cached)
	if err != nil {
		return handler.Plan{}, err
	}

	var all handler.Plan
	siblings := newFamily(workloads)
	for _, w := range workloads {
		if !w.Finished() || chainOf(w) == "" {
			continue
		}
		one := c.decide(ctx, reader, w, siblings, now)
		for _, change := range one.Changes() {
			all.Add(change)
		}
		all.Notes = append(all.Notes, one.Notes...)
		all.Provisional = all.Provisional || one.Provisional
		all.Recheck(one.RecheckAt)
	}
	return all, nil
}

// allKept reports whether every slice has finished and is kept by its retention, and gives the plan that says so.
func (c collector) allKept(ctx context.Context, reader handler.Reader, chain []*object.Workload, now time.Time) (handler.Plan, bool) {
	var p handler.Plan
	for _, w := range chain {
		if !w.Finished() || w.Deleting() {
			return handler.Plan{}, false
		}
		if _, expired := c.expired(ctx, reader, w, now, &p); expired {
			return handler.Plan{}, false
		}
	}
	return p, len(chain) > 0
}

// readFamily reads an owner's Workloads afresh. The listing goes by Kueue's
// label, so it adds the slices that the cached listing has and that lack that label.
func readFamily(ctx context.Context, reader handler.Reader, subject object.Ref, cached []*object.Workload) ([]*object.Workload, error) {
	workloads, err := handler.Find[*object.Workload](ctx, reader, kueue.WorkloadsByOwner.Query(subject.Namespace, subject.Name))
	if err != nil {
		return nil, err
	}
	listed := kueue.NewSiblings(workloads)
	for _, seen := range cached {
		if listed[seen.Ref()] != nil || seen.Labels[kueue.JobUIDLabel] == subject.Name {
			continue
		}
		w, err := handler.Get[*object.Workload](ctx, reader, seen.Ref())
		if err != nil && !fault.Is(err, fault.Gone) {
			return nil, err
		}
		if err == nil && chainOf(w) == subject.Name {
			workloads = append(workloads, w)
		}
	}
	return workloads, nil
}
