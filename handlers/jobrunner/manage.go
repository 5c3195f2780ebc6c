package jobrunner

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// manage brings the number of pods to what the Job wants. A pod that is being stopped keeps its place until it is deleted.
func (s *pass) manage() {
	var running []*object.Pod
	for _, pod := range s.pods {
		if stopped(pod) && !pod.Deleting() {
			s.stop(pod, handler.Because("Surplus", "it was marked to be stopped"))
		} else if active(pod) {
			running = append(running, pod)
		}
	}

	wanted := s.wanted(len(running))
	surplus := s.surplus(running, wanted)
	for _, pod := range running {
		if surplus.Has(pod) {
			s.stop(pod, handler.Because("Surplus", "its Job wants %d pods, and not this one", wanted))
		} else if gated(pod) {
			s.changes = append(s.changes, s.start(pod))
		}
	}

	taken := filter(s.pods, func(pod *object.Pod) bool { return active(pod) || terminating(pod) && s.waitsForTermination() })
	if wanted > len(running) && wanted <= len(taken) {
		s.plan.Wait(s.head, handler.Because("PodsTerminating", "it replaces pods only once they have ended"))
	}
	// Until every outcome is recorded, it is not known which candidates are needed, so all are left alone.
	if !s.tally.partial {
		s.fill(s.places(wanted-len(taken), taken))
	}
}

func (s *pass) wanted(running int) int {
	parallelism := int(ptr.Deref(s.job.Spec.Parallelism, 1))
	switch {
	case s.suspended():
		return 0
	case s.job.Spec.Completions != nil:
		return max(min(parallelism, s.completions()-s.tally.succeeded), 0)
	case s.tally.succeeded > 0: // a work queue is empty once any pod has succeeded
		return running
	default:
		return parallelism
	}
}

// surplus returns the pods with an index that is gone or taken, and then those whose loss costs least.
func (s *pass) surplus(running []*object.Pod, wanted int) sets.Set[*object.Pod] {
	surplus, busy := sets.New[*object.Pod](), sets.New[int]()
	if !s.indexed() && len(running) <= wanted {
		return surplus
	}
	kept := 0
	for _, pod := range slices.SortedStableFunc(slices.Values(running), byProgress) {
		if index := s.indexOf(pod); kept >= wanted || s.indexed() && (index == noIndex || busy.Has(index)) {
			surplus.Insert(pod)
		} else {
			busy.Insert(index)
			kept++
		}
	}
	return surplus
}

// byProgress puts first the pod that has got furthest.
func byProgress(a, b *object.Pod) int {
	progress := func(pod *object.Pod) int {
		steps := 0
		for _, reached := range []bool{pod.Bound(), pod.Status.Phase != corev1.PodPending, pod.Status.Phase == corev1.PodRunning, ready(pod)} {
			if reached {
				steps++
			}
		}
		return steps
	}
	readySince := func(pod *object.Pod) time.Time {
		c, _ := pod.Status.Conditions.True(string(corev1.PodReady))
		return c.Since
	}
	if order := cmp.Or(progress(b)-progress(a), readySince(a).Compare(readySince(b))); order != 0 {
		return order
	}
	return cmp.Or(restarts(a)-restarts(b), a.Created.Compare(b.Created))
}

// places returns the index of each pod that may start now, lowest first, or noIndex for each.
func (s *pass) places(free int, taken []*object.Pod) (places []int) {
	free = min(free, maxPerPass)
	if free <= 0 {
		return nil
	}
	wait := backoff{now: s.now}
	wait.initial, wait.most = s.delays()
	switch {
	case wait.holds(s.ledger.Failures, s.ledger.LastFailure):
	case !s.indexed():
		places = slices.Repeat([]int{noIndex}, free)
	default:
		var busy []int
		for _, pod := range taken {
			busy = append(busy, s.indexOf(pod))
		}
		unavailable := slices.Concat(s.tally.succeededIndexes, s.tally.failedIndexes).with(busy...)
		// An index that backs off keeps its place, so that later ones do not run ahead of it.
		for index := unavailable.after(0); index < s.completions() && free > 0; index, free = unavailable.after(index+1), free-1 {
			if last := s.tally.lastFailures[index]; last == nil || !wait.holds(attempts(last)+1, finishedAt(last)) {
				places = append(places, index)
			}
		}
	}
	if !wait.until.IsZero() {
		s.plan.Recheck(wait.until)
		s.plan.Wait(s.head, handler.Because("Backoff", "a pod has failed or was altered, and the next starts at %s", wait.until.UTC().Format(time.RFC3339)))
	}
	return places
}

// fill admits the candidates that fit a place, discards the rest, and creates candidates for the places that are left.
func (s *pass) fill(places []int) {
	var unfit []*object.Pod
	for _, pod := range s.candidates {
		i := slices.Index(places, s.indexOf(pod))
		if i < 0 || !s.current(pod) {
			unfit = append(unfit, pod)
			continue
		}
		places = slices.Delete(places, i, i+1)
		s.reserveName(pod)
		s.pods, s.ledger.Admitted = append(s.pods, pod), append(s.ledger.Admitted, pod.UID)
		s.changes = append(s.changes, s.start(pod))
		// With more than one pass can hold, or with a failure that waited for this successor, there is more to do.
		s.plan.Again = s.plan.Again || len(s.ledger.Admitted) >= maxPerPass || s.tally.lastFailures[s.indexOf(pod)] != nil
	}
	s.discard(unfit)
	s.create(places)
}

// current reports whether a candidate is what would be created now.
func (s *pass) current(pod *object.Pod) bool {
	counted, ignored := s.nextCounts(s.indexOf(pod))
	return s.intact(pod) && active(pod) && int64(number(pod, generationAnnotation, -1)) == s.job.Generation &&
		number(pod, failuresAnnotation, 0) == counted && number(pod, ignoredAnnotation, 0) == ignored
}

func (s *pass) discard(candidates []*object.Pod) {
	for _, pod := range candidates {
		s.reserveName(pod)
		if held(pod) || !pod.Deleting() {
			s.changes = append(s.changes, stop(pod, handler.Because("NotAdmitted", "its Job has no place for it, and it never ran")))
		}
	}
}

// reserveName makes sure that no later pod gets this one's name.
func (s *pass) reserveName(pod *object.Pod) {
	s.ledger.NextTicket = max(s.ledger.NextTicket, uint64(number(pod, ticketAnnotation, 0))+1)
}

func (s *pass) stop(pod *object.Pod, why handler.Why) {
	change := stop(pod, why)
	change.Done = []handler.Announcement{s.announce(false, "SuccessfulDelete", "Deleted pod: %s", pod.Name)}
	change.Refused = new(s.announce(true, "FailedDelete", ""))
	s.changes = append(s.changes, change)
}
