package handler

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Quota is amounts of a ClusterQueue's resources.
type Quota struct {
	ClusterQueue string                       `json:"clusterQueue"`
	Resources    map[string]resource.Quantity `json:"resources"`
}

// Add counts in an amount of one resource.
func (q *Quota) Add(name string, amount resource.Quantity) {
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
		(*qs)[i].Add(name, amount)
	}
}
