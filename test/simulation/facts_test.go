package simulation

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
)

func young(obj object.Object) bool { return time.Since(obj.Header().Created) < minAge }

func expired(wl *object.Workload, p policy.Policy) bool {
	finish, finished := wl.Finish()
	retention := p.Retention
	if own := wl.Annotations[policy.RetentionKey]; own != "" {
		period, err := time.ParseDuration(own)
		if retention = &period; err != nil {
			return false // "forever"
		}
	}
	return finished && retention != nil && time.Since(finish.Since) >= *retention
}

func (st state) namespaceOnHold(obj object.Object) bool {
	return onHold(st.get(object.NamespaceRef(obj.Header().Namespace)))
}

// heldByOthers reports whether the hold of an owner, or of a pod's Workload, covers the object.
func (st state) heldByOthers(obj object.Object) bool {
	if pod, isPod := obj.(*object.Pod); isPod && managed(pod) {
		if wl := st.groupWorkload(pod); wl != nil && (onHold(wl) || st.ownerOnHold(wl, false)) {
			return true
		}
		if groupOf(pod) == "" && some(st.workloadsOf(pod), func(wl *object.Workload) bool { return onHold(wl) }) {
			return true
		}
	}
	return st.ownerOnHold(obj, true)
}

func (st state) ownerOnHold(obj object.Object, withPods bool) bool {
	return some(st, func(owner object.Object) bool {
		_, isPod := owner.(*object.Pod)
		return owns(owner, obj) && (withPods || !isPod) && (onHold(owner) || st.ownerOnHold(owner, withPods))
	})
}

// hasOwner also counts the Job that has let go of its Workload, but is still there.
func (st state) hasOwner(wl *object.Workload) bool {
	return some(wl.Owners, st.exists) || st.withUID(types.UID(wl.Labels[kueue.JobUIDLabel])) != nil
}

func (st state) awaitedByPods(wl *object.Workload) bool { return some(st.podsOf(wl), managed) }

// neededByJob reports whether a finished Workload's job has not ended and would suffer from its loss.
func (st state) neededByJob(wl *object.Workload) bool {
	if !st.ownedByJob(wl) || object.Ended(st.withUID(wl.Controller().UID)) {
		return false
	}
	siblings := st.siblings(wl)
	remote := func(w *object.Workload) bool { return w.Status.ClusterName != "" }
	switch {
	case remote(wl) || some(siblings, remote):
		return true
	case wl.Deleting():
		return false
	default:
		return !some(siblings, live) || some(st.predecessors(wl), unfinished) || st.firstOfUnfinished(wl)
	}
}

func (st state) firstOfUnfinished(wl *object.Workload) bool {
	return some(st.siblings(wl), func(w *object.Workload) bool {
		return !w.Finished() && w.Annotations[kueue.FirstSliceAnnotation] == wl.Name
	})
}

// succeeded reports whether a later slice can carry the job on, with quota if this one has any.
func (st state) succeeded(old *object.Workload) bool {
	return some(st.siblings(old), func(heir *object.Workload) bool {
		return live(heir) && !heir.Evicted() && !heir.Deactivated() && (heir.Reserved() || !old.Reserved()) &&
			slices.Contains(strings.Fields(heir.Annotations[lineageKey]), string(old.UID))
	})
}

func (st state) recorded(pod *object.Pod) bool {
	workloads := st.workloadsOf(pod)
	return len(workloads) > 0 && !some(workloads, unfinished)
}

// replaced reports whether the pod's role is full without it, of active pods and of others that keep their place.
func (st state) replaced(pod *object.Pod, wl *object.Workload) bool {
	others := count(st.podsOf(wl), func(other *object.Pod) bool {
		return other.UID != pod.UID && roleOf(other) == roleOf(pod) && (active(other) || managed(other))
	})
	return some(wl.Spec.PodSets, func(role object.PodSet) bool { return role.Name == roleOf(pod) && others >= role.Count })
}

// outlived reports whether a group without a Workload has no more use for the pod.
func (st state) outlived(pod *object.Pod) bool {
	size, _ := strconv.Atoi(pod.Annotations[kueue.GroupSizeAnnotation])
	if !active(pod) && count(st.members(pod.Namespace, groupOf(pod)), active) >= size {
		return true
	}
	return pod.Terminal() && pod.Deleting() && !young(pod)
}

// lastingOwners leaves out the owners that nothing keeps from vanishing.
func (st state) lastingOwners(wl *object.Workload) []*object.Pod {
	return where(st, func(pod *object.Pod) bool { return owns(pod, wl) && (managed(pod) || active(pod) && !pod.Deleting()) })
}

func (st state) unretriables(wl *object.Workload) []*object.Pod {
	return slices.DeleteFunc(st.podsOf(wl), func(pod *object.Pod) bool { return !stopsGroup(pod) || !managed(pod) })
}

func noneBut(pod *object.Pod, pods []*object.Pod) bool {
	return every(pods, func(other *object.Pod) bool { return other.UID == pod.UID })
}
