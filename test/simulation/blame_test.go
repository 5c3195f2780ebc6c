package simulation

import (
	"github.com/epilog-k8s/epilog/shared/object"
)

// ownDoing tells, for the rules whose breach can cost a group its work, whether
// replicas lost a race only to each other. No window excuses that.
var ownDoing = map[string]func(*simulation, write) bool{
	lastOwnerLost:       (*simulation).lostOwnersAlone,
	lastUnretriableLost: (*simulation).lostUnretriablesAlone,
}

// lostOwnersAlone reports whether, since the decision, the Workload has run and only epilog has taken its owners.
func (s *simulation) lostOwnersAlone(w write) bool {
	pod := w.before.(*object.Pod)
	wl, since := s.state().groupWorkload(pod), w.opens(sinceDecision, s.revision())
	return every(s.history[since:], func(st state) bool {
		then := st.groupWorkload(pod)
		return then != nil && then.UID == wl.UID && !then.Evicted() && !st.keptByStatefulSet(then) && !st.lostController(pod)
	}) && !s.othersReduced(since, func(st state) int { return len(st.lastingOwners(st.groupWorkload(pod))) })
}

// lostUnretriablesAlone reports whether the group has had one Workload, and only epilog has ever taken such a pod.
func (s *simulation) lostUnretriablesAlone(w write) bool {
	pod := w.before.(*object.Pod)
	wl := s.state().groupWorkload(pod)
	return s.history[w.opens(sinceDecision, s.revision())].groupWorkload(pod) != nil &&
		every(s.history, func(st state) bool { return st.groupWorkload(pod) == nil || st.groupWorkload(pod).UID == wl.UID }) &&
		!s.othersReduced(0, func(st state) int { return len(st.unretriables(wl)) })
}

// othersReduced reports whether anyone but epilog has lowered the measure since that revision.
func (s *simulation) othersReduced(since int, measure func(state) int) bool {
	for i := since + 1; i < len(s.history); i++ {
		if !s.byEpilog[i] && measure(s.history[i]) < measure(s.history[i-1]) {
			return true
		}
	}
	return false
}
