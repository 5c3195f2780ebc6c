package podfinalizer

import (
	"cmp"
	"slices"
	"time"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
)

// replacedByRole returns, for each pod set, as many inactive pods as the set has pods to spare.
// It picks the same ones as Kueue, so from the same pods the two together release no more than either alone.
func replacedByRole(pods []*object.Pod, podSets []object.PodSet, now time.Time) []*object.Pod {
	var replaced []*object.Pod
	for _, set := range podSets {
		role := slices.DeleteFunc(slices.Clone(pods), func(pod *object.Pod) bool { return !fills(pod, set) })
		inactive := inactiveInOrder(role, now)
		spare := max(len(role)-set.Count, 0)
		replaced = append(replaced, inactive[:min(spare, len(inactive))]...)
	}
	return replaced
}

// replacedInFullGroup is used in place of replacedByRole when no Workload gives the roles' sizes.
func replacedInFullGroup(pods []*object.Pod, now time.Time) []*object.Pod {
	active := count(pods, kueue.Active)
	for _, pod := range pods {
		if size, stated := kueue.GroupSize(pod); !stated || active < size {
			return nil
		}
	}
	return inactiveInOrder(pods, now)
}

// inactiveInOrder puts released pods first, since each has used up a
// replacement, then the earliest failure, then the newest pod.
func inactiveInOrder(pods []*object.Pod, now time.Time) []*object.Pod {
	inactive := slices.DeleteFunc(slices.Clone(pods), kueue.Active)
	slices.SortStableFunc(inactive, func(a, b *object.Pod) int {
		if kueue.Held(a) != kueue.Held(b) {
			if kueue.Held(a) {
				return 1
			}
			return -1
		}
		return cmp.Or(kueue.LastActive(a, now).Compare(kueue.LastActive(b, now)), b.Created.Compare(a.Created))
	})
	return inactive
}

func fills(pod *object.Pod, set object.PodSet) bool {
	return set.Name != "" && kueue.Role(pod) == set.Name
}

func hasPodSet(w *object.Workload, pod *object.Pod) bool {
	return slices.ContainsFunc(w.Spec.PodSets, func(set object.PodSet) bool { return fills(pod, set) })
}
