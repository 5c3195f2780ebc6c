package kueue

import (
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// These are the changes of package handler, with what they mean for a Workload: the quota that comes back, and a copy in the archive.

// Release returns the change that removes one of Kueue's finalizers from an object of any kind.
func Release(target object.Object, finalizer string, why handler.Why) handler.Change {
	change := handler.Release(target, finalizer, why)
	if w, isWorkload := target.(*object.Workload); isWorkload && w.Deleting() {
		change.Archive = true
		if len(w.FinalizersExcept(finalizer)) == 0 {
			change.Quota = QuotaOf(w)
		}
	}
	return change
}

// Collect returns the change that deletes a finished Workload.
func Collect(w *object.Workload, why handler.Why) handler.Change {
	change := handler.Collect(w, WorkloadFinalizer, why)
	change.Archive = true
	return change
}

// Finish returns the change that finishes a Workload.
func Finish(w *object.Workload, why handler.Why) handler.Change {
	change := handler.Finish(w, why)
	change.Quota = QuotaOf(w)
	return change
}
