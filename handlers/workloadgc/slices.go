package workloadgc

import (
	"context"
	"fmt"
	"slices"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
)

// family is what the Workloads of one job say about it. It is computed once for all of them.
type family struct {
	kueue.Siblings
	// live, done and onWorker are set if any Workload can carry the job on, says that it has ended, or is on a MultiKueue worker.
	live, done, onWorker bool
	// firstSliceUsers has an unfinished slice for each name that one gives as the job's first.
	firstSliceUsers map[string]*object.Workload
	// unfinishedBefore has the answers of unfinishedPredecessor.
	unfinishedBefore map[*object.Workload]*object.Workload
}

func newFamily(workloads []*object.Workload) *family {
	f := &family{
		Siblings:         kueue.NewSiblings(workloads),
		firstSliceUsers:  map[string]*object.Workload{},
		unfinishedBefore: map[*object.Workload]*object.Workload{},
	}
	for _, w := range workloads {
		f.live = f.live || !w.Finished() && !w.Deleting()
		f.done = f.done || kueue.OwnerDone(w)
		f.onWorker = f.onWorker || w.Status.ClusterName != ""
		if first := w.Annotations[kueue.FirstSliceAnnotation]; !w.Finished() && f.firstSliceUsers[first] == nil {
			f.firstSliceUsers[first] = w
		}
	}
	return f
}

// unfinishedPredecessor returns the nearest unfinished slice in the chain before w, or nil.
func (f *family) unfinishedPredecessor(w *object.Workload) *object.Workload {
	if old, known := f.unfinishedBefore[w]; known {
		return old
	}
	f.unfinishedBefore[w] = nil // This is the answer if the links lead back here.
	old := f.Predecessor(w)
	if old != nil && old.Finished() {
		old = f.unfinishedPredecessor(old)
	}
	f.unfinishedBefore[w] = old
	return old
}

// family returns the Workloads of the same job, with this one as the decision read it.
func (n needs) family(ctx context.Context) (*family, error) {
	if n.known != nil {
		return n.known, nil
	}
	job := n.workload.Controller()
	if job == nil {
		return newFamily([]*object.Workload{n.workload}), nil
	}
	all, err := handler.Find[*object.Workload](ctx, n.reader, kueue.WorkloadsByOwner.Query(n.workload.Namespace, string(job.UID)))
	others := slices.DeleteFunc(all, func(w *object.Workload) bool { return w.Name == n.workload.Name })
	return newFamily(append(others, n.workload)), err
}

// whileJobRuns returns why the Workload is needed if its job turns out to be running.
func (n needs) whileJobRuns(ctx context.Context, siblings *family) (*handler.Why, error) {
	if !siblings.live && siblings.done {
		return nil, nil // Kueue has recorded that the job ended.
	}
	if remote, err := n.dispatchedByMultiKueue(ctx, siblings); err != nil {
		return nil, err
	} else if remote {
		return new(handler.Because("MultiKueueJobRunning", "MultiKueue would remove the running remote job along with it")), nil
	}
	if n.workload.Deleting() {
		return nil, nil
	}
	if old := siblings.unfinishedPredecessor(n.workload); old != nil {
		n.plan.Provisional = true // slicereplacer may be about to finish it
		return new(handler.Because("PredecessorUnfinished", "it links %s to the slice that is to replace it", old.Name)), nil
	}
	if !siblings.live {
		return new(handler.Because("OwnerUnfinished", "its job has not ended and has no other Workload, so Kueue would stop and requeue it")), nil
	}
	return nil, nil
}

// dispatchedByMultiKueue reports whether the job runs in another cluster.
func (n needs) dispatchedByMultiKueue(ctx context.Context, siblings *family) (bool, error) {
	if siblings.onWorker {
		return true, nil
	}
	for _, state := range n.workload.Status.AdmissionChecks {
		// A check that is gone is an error too: nothing says whose it was.
		check, err := handler.Get[*object.Other](ctx, n.reader, object.Ref{Kind: object.AdmissionCheckKind, Name: state.Name})
		if err != nil {
			return false, fmt.Errorf("cannot tell whether admission check %s is MultiKueue's: %w", state.Name, err)
		}
		if check.Spec.ControllerName == kueue.MultiKueueController {
			return true, nil
		}
	}
	return false, nil
}
