// Package slicereplacer finishes an elastic job's old workload slice once its replacement has taken over.
//
// It wakes for unfinished slices, reads all Workloads of the same owner, and
// sets Finished=True on the replaced ones. It follows their annotations and
// never their timestamps, which tie. A finished slice is never written again.
package slicereplacer

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
)

// Name is the handler's name everywhere.
const Name = "slicereplacer"

// ownerSlices is the subject: all slices of one owner, named by the owner's UID.
var ownerSlices = schema.GroupKind{Kind: "SlicesOfOwner"}

type sliceReplacer struct{}

// New returns the handler.
func New(policy.Policy) handler.Handler { return sliceReplacer{} }

func (sliceReplacer) Describe() handler.Description {
	return handler.Description{
		Name:    Name,
		Watches: []handler.Watch{{Kind: object.WorkloadKind}},
		Sweeps:  []schema.GroupKind{object.WorkloadKind},
	}
}

func (sliceReplacer) Filter(how handler.EventType, obj object.Object) (handler.Request, bool) {
	w, ok := obj.(*object.Workload)
	if !ok || how == handler.Deleted || w.Finished() || w.Controller() == nil {
		return handler.Request{}, false
	}
	if kueue.Variant(w) {
		return handler.Request{}, false // its link is a copy of its parent's, and Kueue finishes it with that parent
	}
	_, successor := kueue.Replaces(w)
	// A sweep lists the successor anyway, but an event about the old slice may be the only one.
	lostQuota := how == handler.Updated && kueue.Slice(w) && !w.Reserved()
	subject := object.Ref{Kind: ownerSlices, Namespace: w.Namespace, Name: string(w.Controller().UID)}
	return handler.Request{Subject: subject}, successor || lostQuota
}

func (sliceReplacer) Decide(ctx context.Context, reader handler.Reader, subject object.Ref, _ time.Time) (handler.Plan, error) {
	var p handler.Plan
	slices, err := handler.Find[*object.Workload](ctx, reader, kueue.WorkloadsByOwner.Query(subject.Namespace, subject.Name))
	if err != nil {
		return p, err
	}
	chains := newChains(slices)
	replacedBy := chains.replacements()
	for _, slice := range slices {
		if successor := replacedBy[slice]; successor != nil {
			p.Add(finish(slice, successor))
		}
	}
	for _, slice := range slices {
		if !slice.Finished() && replacedBy[slice] == nil {
			explainLink(ctx, reader, &p, chains, slice, replacedBy)
		}
	}
	return p, nil
}

func finish(old, successor *object.Workload) handler.Change {
	why := handler.Because(kueue.SliceReplaced, "replaced by %s, which holds quota", successor.Name)
	if !successor.Reserved() {
		why = handler.Because(kueue.SliceReplaced, "it holds no quota, and %s waits to replace it", successor.Name)
	}
	change := kueue.Finish(old, why)
	change.Witness = successor
	return change
}

// explainLink says why a slice that names a predecessor has not ended it, unless it is simply waiting for quota.
func explainLink(ctx context.Context, reader handler.Reader, p *handler.Plan, chains chains, slice *object.Workload, replacedBy replacements) {
	link, linked := kueue.Replaces(slice)
	old := chains.Predecessor(slice)
	switch {
	case !linked:
	case link.Namespace != slice.Namespace || link.Validate() != nil:
		p.Wait(slice, handler.Because("InvalidLink", "what it claims to replace is not a Workload of its namespace"))
	case old == nil:
		// Usually it has been collected, and then there is nothing to say.
		if other, err := handler.Get[*object.Workload](ctx, reader, link); err == nil && !other.Finished() {
			p.Wait(slice, handler.Because("InvalidLink", "it claims to replace %s, which has another owner", link.Name))
		}
	case chains.depth[slice] == cyclic:
		p.Wait(slice, handler.Because("InvalidLink", "the slices that it claims to replace form a cycle"))
	case old.Finished() || replacedBy[old] != nil:
	case !viable(slice):
		p.Wait(old, handler.Because("SuccessorNotViable", "%s would replace it, but is evicted, deactivated or being deleted", slice.Name))
	case old.Evicted():
		p.Wait(old, handler.Because("SuccessorPending", "its pods may still run, and %s has no quota for them yet", slice.Name))
	}
}
