package kueue

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// QuotaOf returns the quota that the Workload's job holds, or nil.
// A variant's is counted under its parent, which shows the same admission.
func QuotaOf(w *object.Workload) *handler.Quota {
	if Variant(w) {
		return nil
	}
	return ReservationOf(w)
}

// ReservationOf returns what the Workload's admission amounts to now, as Kueue counts it, or nil.
// A deactivated Workload has none, whatever its status says.
func ReservationOf(w *object.Workload) *handler.Quota {
	if w.Status.Admission == nil || !w.Reserved() || w.Finished() || w.Deactivated() {
		return nil
	}
	held := &handler.Quota{ClusterQueue: w.Status.Admission.ClusterQueue, Resources: map[string]resource.Quantity{}}
	for _, set := range w.Status.Admission.PodSets {
		admitted, needed := podCounts(w, set.PodSet)
		for entry := range strings.FieldsSeq(string(set.Usage)) {
			name, text, _ := strings.Cut(entry, "=")
			amount, err := resource.ParseQuantity(text)
			if err != nil {
				continue
			}
			if needed < admitted {
				amount = share(name, amount, needed, admitted)
			}
			held.Add(name, amount)
		}
	}
	return held
}

// podCounts returns how many pods of a pod set were admitted, and how many the job still needs.
// Reclaimable pods come off the spec's count, because a readmission has already left them out of its own.
func podCounts(w *object.Workload, assigned object.PodSet) (admitted, needed int64) {
	named := func(set object.PodSet) bool { return set.Name == assigned.Name }
	wanted := assigned.Count
	if i := slices.IndexFunc(w.Spec.PodSets, named); i >= 0 {
		wanted = w.Spec.PodSets[i].Count
	}
	reclaimable := 0
	if i := slices.IndexFunc(w.Status.ReclaimablePods, named); i >= 0 {
		reclaimable = w.Status.ReclaimablePods[i].Count
	}
	// An admission need not state its count.
	return int64(cmp.Or(assigned.Count, wanted)), int64(max(wanted-reclaimable, 0))
}

// share scales an amount in Kueue's units: thousandths of a CPU, and whole ones of anything else.
func share(name string, amount resource.Quantity, pods, of int64) resource.Quantity {
	if name == "cpu" {
		return *resource.NewMilliQuantity(amount.MilliValue()/of*pods, amount.Format)
	}
	return *resource.NewQuantity(amount.Value()/of*pods, amount.Format)
}

// HeldBy returns what Kueue charges for the Workloads, and how many jobs hold it.
// Kueue charges variants, which reserve quota before their parent shows any, and so not that parent too.
func HeldBy(workloads []*object.Workload) (held handler.Quotas, jobs int) {
	holders := sets.New[types.UID]()
	for _, w := range workloads {
		if quota := ReservationOf(w); quota != nil && Variant(w) {
			held.Add(quota)
			holders.Insert(w.Controller().UID)
		}
	}
	jobs = holders.Len()
	for _, w := range workloads {
		if quota := QuotaOf(w); quota != nil && !holders.Has(w.UID) {
			held.Add(quota)
			jobs++
		}
	}
	return held, jobs
}
