package kueue

import (
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/epilog-k8s/epilog/shared/object"
)

// Quota is amounts of a ClusterQueue's resources.
type Quota struct {
	ClusterQueue string                       `json:"clusterQueue"`
	Resources    map[string]resource.Quantity `json:"resources"`
}

// QuotaOf returns what the Workload holds, or nil. Kueue has already taken back the share of its reclaimable pods.
func QuotaOf(w *object.Workload) *Quota {
	if w.Status.Admission == nil || !w.Reserved() || w.Finished() {
		return nil
	}
	held := &Quota{ClusterQueue: w.Status.Admission.ClusterQueue, Resources: map[string]resource.Quantity{}}
	for _, set := range w.Status.Admission.PodSets {
		share := 1.0
		for _, reclaimed := range w.Status.ReclaimablePods {
			if reclaimed.Name == set.Name && set.Count > 0 {
				share = max(1-float64(reclaimed.Count)/float64(set.Count), 0)
			}
		}
		for entry := range strings.FieldsSeq(string(set.Usage)) {
			name, text, _ := strings.Cut(entry, "=")
			amount, err := resource.ParseQuantity(text)
			if err != nil {
				continue
			}
			if share < 1 {
				amount = *resource.NewMilliQuantity(int64(math.Round(float64(amount.MilliValue())*share)), amount.Format)
			}
			held.add(name, amount)
		}
	}
	return held
}

func (q *Quota) add(name string, amount resource.Quantity) {
	total := q.Resources[name]
	total.Add(amount)
	q.Resources[name] = total
}

// String gives "2 cpu, 1Gi memory".
func (q Quota) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(q.Resources)) {
		parts = append(parts, new(q.Resources[name]).String()+" "+name)
	}
	return strings.Join(parts, ", ")
}

// Quotas is totals by ClusterQueue, in order of name.
type Quotas []Quota

// Add counts more in. Nil is nothing.
func (qs *Quotas) Add(more *Quota) {
	if more == nil || len(more.Resources) == 0 {
		return
	}
	i, found := slices.BinarySearchFunc(*qs, more.ClusterQueue, func(q Quota, name string) int { return strings.Compare(q.ClusterQueue, name) })
	if !found {
		*qs = slices.Insert(*qs, i, Quota{ClusterQueue: more.ClusterQueue, Resources: map[string]resource.Quantity{}})
	}
	for name, amount := range more.Resources {
		(*qs)[i].add(name, amount)
	}
}
