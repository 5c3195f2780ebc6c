package jobrunner

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/object"
)

// intact reports whether a pod still has what it was created with, which its Job needs to follow and count it.
func (s *pass) intact(pod *object.Pod) bool {
	return held(pod) && pod.Annotations[generationAnnotation] != "" &&
		pod.Annotations[nodeAnnotation] == s.job.Spec.Template.Spec.NodeName &&
		(!s.indexed() || pod.Annotations[batch.IndexAnnotation] != "")
}

// noteAltered starts the backoff if something has altered a pod as it was created or started, in a way that no
// dry run showed. The same would happen to its replacement, so replacing it at once would never end.
func (s *pass) noteAltered(all []*object.Pod) {
	admitted := sets.New(s.ledger.Admitted...)
	altered := func(pod *object.Pod) bool {
		if stopped(pod) || pod.Deleting() {
			return false
		}
		if admitted.Has(pod.UID) {
			return !held(pod) || s.indexed() && pod.Annotations[batch.IndexAnnotation] == ""
		}
		// A candidate that was noted before may still be here, if it could not be deleted.
		return gated(pod) && !s.intact(pod) && pod.Created.After(s.ledger.LastFailure)
	}
	if slices.ContainsFunc(all, altered) || s.lostAdmitted(all) {
		s.ledger.Failures++
		s.ledger.LastFailure = latest(s.ledger.LastFailure, s.timestamp().UTC())
	}
}

// lostAdmitted reports whether an admitted pod has left the listing, though the Job neither released nor stopped it.
func (s *pass) lostAdmitted(all []*object.Pod) bool {
	uncounted := s.job.Status.UncountedTerminatedPods
	missing := sets.New(s.ledger.Admitted...).Difference(uids(all)).
		Delete(slices.Concat(uncounted.Succeeded, uncounted.Failed, s.ledger.Ignored)...)
	// The Job stops its own pods when its spec changes, and then has no place for others.
	hasRoom := !s.suspended() && len(filter(all, active)) < int(ptr.Deref(s.job.Spec.Parallelism, 1))
	return missing.Len() > 0 && hasRoom && s.ledger.Generation == s.job.Generation
}
