package podfinalizer

import (
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// A rule has a test for the pods that it matches, and a reason to give for each.
type (
	which = func(*object.Pod) bool
	why   = func(*object.Pod) handler.Why
)

func (g *group) release(pods which, reason why) {
	for _, pod := range g.settle(pods) {
		g.plan.Add(release(pod, reason(pod)))
	}
}

func (g *group) keep(pods which, reason why) {
	for _, pod := range g.settle(pods) {
		g.plan.Wait(pod, reason(pod))
	}
}

func (g *group) unread(pods which, err error) {
	for _, pod := range g.settle(pods) {
		g.plan.Unread(pod, err)
	}
}

// settle returns the matching pods that are still open, and closes them to later rules.
func (g *group) settle(matches which) []*object.Pod {
	var pods []*object.Pod
	for _, pod := range g.pods {
		if g.open(pod) && matches(pod) {
			g.settled.Insert(pod)
			pods = append(pods, pod)
		}
	}
	return pods
}

func (g *group) open(pod *object.Pod) bool { return lingers(pod) && !g.settled.Has(pod) }

func anyPod(*object.Pod) bool { return true }

func not(matches which) which { return func(pod *object.Pod) bool { return !matches(pod) } }

func either(a, b which) which { return func(pod *object.Pod) bool { return a(pod) || b(pod) } }

func always(reason, format string, args ...any) why {
	because := handler.Because(reason, format, args...)
	return func(*object.Pod) handler.Why { return because }
}

func count(pods []*object.Pod, matches which) int {
	n := 0
	for _, pod := range pods {
		if matches(pod) {
			n++
		}
	}
	return n
}
