package jobrunner

import (
	"cmp"
	"time"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
)

// Annotations with which a Job sets its own backoff.
const (
	initialAnnotation = "epilog.dev/backoff-initial"
	maxAnnotation     = "epilog.dev/backoff-max"

	defaultInitial = 10 * time.Second
	defaultMax     = 10 * time.Minute
)

// noteForBackoff is given each outcome once, in the write that records it. A success clears the failures up to its time.
func (s *pass) noteForBackoff(successes, failures []*object.Pod) {
	var lastSuccess time.Time
	for _, pod := range successes {
		lastSuccess = latest(lastSuccess, finishedAt(pod))
		s.ledger.Failures, s.ledger.LastFailure = 0, time.Time{}
	}
	for _, pod := range failures {
		if at := finishedAt(pod); at.After(lastSuccess) && !s.perIndex() {
			s.ledger.Failures, s.ledger.LastFailure = s.ledger.Failures+1, latest(s.ledger.LastFailure, at)
		}
	}
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// delays returns the wait after the first failure, and the longest wait. A value that cannot be read gives the default.
func (s *pass) delays() (initial, most time.Duration) {
	read := func(annotation string, otherwise time.Duration) time.Duration {
		text, set := s.head.Annotations[annotation]
		value, err := policy.ParseDuration(text)
		if err != nil && set {
			s.plan.Doubt(s.head, handler.Because("InvalidBackoff", "%s: %v; using %s", annotation, err, policy.FormatDuration(otherwise)))
		}
		if err != nil {
			return otherwise
		}
		return value
	}
	initial = read(initialAnnotation, defaultInitial)
	return initial, read(maxAnnotation, max(defaultMax, initial))
}

// backoff tells whether a new pod must wait, and remembers the earliest time at which one need not.
type backoff struct {
	initial, most time.Duration
	now, until    time.Time
}

func (b *backoff) holds(failures int, last time.Time) bool {
	delay := b.initial
	for n := 1; n < failures && 0 < delay && delay < b.most; n++ {
		delay += min(delay, b.most-delay)
	}
	until := last.Add(min(delay, b.most))
	if failures == 0 || !b.now.Before(until) {
		return false
	}
	if b.until.IsZero() || until.Before(b.until) {
		b.until = until
	}
	return true
}

func (s *pass) perIndex() bool { return s.job.Spec.BackoffLimitPerIndex != nil }

// attempts returns how many pods of its index failed before this one, ignored failures included.
func attempts(pod *object.Pod) int {
	return number(pod, failuresAnnotation, 0) + number(pod, ignoredAnnotation, 0)
}

func (s *pass) findLastFailures() {
	t := &s.tally
	t.lastFailures = map[int]*object.Pod{}
	if !s.perIndex() {
		return
	}
	for _, pod := range s.pods {
		index := s.indexOf(pod)
		if !held(pod) || !s.hasFailed(pod) || t.recorded.Has(pod.UID) || index == noIndex || t.succeededIndexes.has(index) || t.failedIndexes.has(index) {
			continue
		}
		if last := t.lastFailures[index]; last == nil || cmp.Or(attempts(pod)-attempts(last), finishedAt(pod).Compare(finishedAt(last))) > 0 {
			t.lastFailures[index] = pod
		}
	}
	for _, pod := range s.pods {
		if last := t.lastFailures[s.indexOf(pod)]; last != nil && held(pod) && !s.hasFailed(pod) && attempts(pod) > attempts(last) {
			delete(t.lastFailures, s.indexOf(pod)) // its successor carries the count on
		}
	}
}

// nextCounts returns the failure counts that a new pod for the index starts from.
func (s *pass) nextCounts(index int) (counted, ignored int) {
	last := s.tally.lastFailures[index]
	if last == nil {
		return 0, 0
	}
	counted, ignored = number(last, failuresAnnotation, 0), number(last, ignoredAnnotation, 0)
	if s.counts(last) {
		return counted + 1, ignored
	}
	return counted, ignored + 1
}
