package simulation

import (
	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
)

const leftUndone = "two sweeps leave undone: "

// overdue returns the first thing that epilog promises to do and has not done, or nil.
func (st state) overdue(p policy.Policy) *violation {
	for _, obj := range st {
		if !namespaced(obj) || onHold(obj) || st.namespaceOnHold(obj) || st.heldByOthers(obj) {
			continue
		}
		var due string
		switch obj := obj.(type) {
		case *object.Pod:
			due = st.dueForPod(obj)
		case *object.Workload:
			due = st.dueForWorkload(obj, p)
		}
		if due != "" {
			return &violation{leftUndone + due, obj}
		}
	}
	return nil
}

func (st state) dueForPod(pod *object.Pod) string {
	job := st.jobOf(pod)
	switch {
	case pod.Holds(batch.TrackingFinalizer) && (job == nil && !young(pod) || job != nil && (!working(job) || counted(job, pod))):
		return "releasing a pod that no Job will count"
	case !managed(pod) || mayRun(pod):
	case groupOf(pod) == "" && (pod.Deleting() || st.recorded(pod)):
		return "releasing a single pod"
	case groupOf(pod) != "" && st.memberDue(pod):
		return "releasing a group's pod"
	}
	return ""
}

func (st state) memberDue(pod *object.Pod) bool {
	wl, members := st.groupWorkload(pod), st.members(pod.Namespace, groupOf(pod))
	staying := func(p *object.Pod) bool { return active(p) && !blocksItsName(p) }
	switch {
	case st.terminating(pod):
		return true
	case wl == nil:
		return every(members, func(p *object.Pod) bool { return p.Terminal() && p.Deleting() && !young(p) })
	case wl.Finished():
		return pod.Terminal()
	case wl.Deleting(), every(members, blocksItsName) && st.lostController(pod):
		return true
	case !wl.Evicted() && !st.keptByStatefulSet(wl) && !some(members, func(p *object.Pod) bool { return owns(p, wl) && staying(p) && managed(p) }):
		return false
	case blocksItsName(pod):
		return true
	default:
		// Which pod is next in line is the handler's choice, so none is due while one of them must stay.
		return !active(pod) && st.replaced(pod, wl) && !some(members, func(p *object.Pod) bool {
			return blocksItsName(p) || !active(p) && managed(p) && (onHold(p) || st.heldByOthers(p) || stopsGroup(p))
		})
	}
}

func (st state) dueForWorkload(wl *object.Workload, p policy.Policy) string {
	inUse := wl.Holds(kueue.WorkloadFinalizer)
	orphan := !st.neededByOwner(wl) && !young(wl) && !st.mayUseQuota(wl) && !st.besideNamesake(wl) && (len(wl.Owners) > 0 || !ofGroup(wl))
	switch {
	case orphan && (live(wl) || inUse && (!wl.Finished() || finishReason(wl) == ownerNotFound && !wl.Deleting())):
		return "returning an orphan's quota"
	case !wl.Finished():
		if some(st.siblings(wl), func(heir *object.Workload) bool {
			return admitted(heir) && !heir.Deactivated() && replaces(heir) == wl.Ref().Key()
		}) {
			return "finishing a replaced slice"
		}
	case st.awaitedByPods(wl) || st.neededByJob(wl) || !st.hasOwner(wl) && young(wl):
	case wl.Deleting() && inUse:
		return "releasing a deleted Workload"
	case !wl.Deleting() && expired(wl, p) && !st.firstOfUnfinished(wl):
		return "deleting an expired Workload"
	}
	return ""
}
