package workloadgc

import (
	"context"
	"fmt"
	"slices"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
)

// siblings returns the other Workloads of the same job.
func (n needs) siblings(ctx context.Context) ([]*object.Workload, error) {
	job := n.workload.Controller()
	if job == nil {
		return nil, nil
	}
	all, err := view.Find[*object.Workload](ctx, n.view, kueue.WorkloadsByOwner, n.workload.Namespace, string(job.UID))
	return slices.DeleteFunc(all, func(w *object.Workload) bool { return w.Name == n.workload.Name }), err
}

func (n needs) firstSliceUser(siblings []*object.Workload) *object.Workload {
	for _, w := range siblings {
		if !w.Finished() && w.Annotations[kueue.FirstSliceAnnotation] == n.workload.Name {
			return w
		}
	}
	return nil
}

// whileJobRuns returns why the Workload is needed if its job turns out to be running.
func (n needs) whileJobRuns(ctx context.Context, siblings []*object.Workload) (*plan.Why, error) {
	live := func(w *object.Workload) bool { return !w.Finished() && !w.Deleting() }
	if !slices.ContainsFunc(siblings, live) && (kueue.OwnerDone(n.workload) || slices.ContainsFunc(siblings, kueue.OwnerDone)) {
		return nil, nil // Kueue's word that the job has ended
	}
	if remote, err := n.dispatchedByMultiKueue(ctx, siblings); err != nil {
		return nil, err
	} else if remote {
		return new(plan.Because("MultiKueueJobRunning", "MultiKueue would remove the running remote job along with it")), nil
	}
	if n.workload.Deleting() {
		return nil, nil
	}
	if old := n.unfinishedPredecessor(siblings); old != nil {
		n.plan.Provisional = true // slicereplacer may be about to finish it
		return new(plan.Because("PredecessorUnfinished", "it links %s to the slice that is to replace it", old.Name)), nil
	}
	if !slices.ContainsFunc(siblings, live) {
		return new(plan.Because("OwnerUnfinished", "its job has not ended and has no other Workload, so Kueue would stop and requeue it")), nil
	}
	return nil, nil
}

func (n needs) unfinishedPredecessor(siblings []*object.Workload) *object.Workload {
	if _, linked := kueue.Replaces(n.workload); !linked {
		return nil
	}
	chain := kueue.NewSiblings(siblings)
	old := n.workload
	for range siblings { // no chain is longer, so a cycle ends too
		if old = chain.Predecessor(old); old == nil || !old.Finished() {
			return old
		}
	}
	return nil
}

// dispatchedByMultiKueue reports whether the job runs in another cluster.
func (n needs) dispatchedByMultiKueue(ctx context.Context, siblings []*object.Workload) (bool, error) {
	placed := func(w *object.Workload) bool { return w.Status.ClusterName != "" }
	if placed(n.workload) || slices.ContainsFunc(siblings, placed) {
		return true, nil
	}
	for _, state := range n.workload.Status.AdmissionChecks {
		// A check that is gone is an error too: nothing says whose it was.
		check, err := view.Get[*object.Other](ctx, n.view, object.Ref{Kind: object.AdmissionCheckKind, Name: state.Name})
		if err != nil {
			return false, fmt.Errorf("cannot tell whether admission check %s is MultiKueue's: %w", state.Name, err)
		}
		if check.Spec.ControllerName == kueue.MultiKueueController {
			return true, nil
		}
	}
	return false, nil
}
