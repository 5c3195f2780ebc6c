package kueue_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestQuotaOf(t *testing.T) {
	const admitted = `"admission": {"clusterQueue": "cq", "podSetAssignments": [
		{"name": "a", "count": 4, "resourceUsage": {"nvidia.com/gpu": 8, "memory": "4Gi"}},
		{"name": "b", "count": 1, "resourceUsage": {"cpu": "500m", "memory": "1Gi"}}]},
		"conditions": [{"type": "QuotaReserved", "status": "True"}`
	for _, tc := range []struct{ name, status, want string }{
		{"pending", ``, ""},
		{"admitted", admitted + `]`, "500m cpu, 5Gi memory, 8 nvidia.com/gpu"},
		{"partly reclaimed", admitted + `], "reclaimablePods": [{"name": "a", "count": 3}]`, "500m cpu, 2Gi memory, 2 nvidia.com/gpu"},
		{"finished", admitted + `, {"type": "Finished", "status": "True"}]`, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w, err := object.Decode(object.WorkloadKind, []byte(`{"status": {`+tc.status+`}}`))
			require.NoError(t, err)
			got := ""
			if quota := kueue.QuotaOf(w.(*object.Workload)); quota != nil {
				got = quota.String()
			}
			assert.Equal(t, tc.want, got)
		})
	}
}

func TestHeldBy(t *testing.T) {
	type builders = []fixture.Builder
	sized := func(pods int32) *fixture.WorkloadBuilder { return fixture.Workload("w").PodSet(fixture.Role, pods) }
	variant := func(name string) *fixture.WorkloadBuilder { return fixture.Variant(name, sized(4)) }
	uncounted := sized(4).Reserved().Reclaimable(1)
	uncounted.Workload.Status.Admission.PodSetAssignments[0].Count = nil

	for _, tc := range []struct {
		name  string
		given builders
		want  string
		jobs  int
	}{
		{"deactivated", builders{sized(4).Reserved().Deactivated()}, "", 0},
		{"evicted, and still stopping", builders{sized(4).Reserved().Evicted()}, "4 cpu", 1},
		{"readmitted without its finished pods", builders{sized(3).Reserved().PodSet(fixture.Role, 4).Reclaimable(1)}, "3 cpu", 1},
		{"readmitted, and another has finished", builders{sized(3).Reserved().PodSet(fixture.Role, 4).Reclaimable(2)}, "2 cpu", 1},
		{"admitted in part", builders{sized(2).Reserved().PodSet(fixture.Role, 4)}, "2 cpu", 1},
		{"scaled down", builders{sized(4).Reserved().PodSet(fixture.Role, 1)}, "1 cpu", 1},
		{"scaled down below its finished pods", builders{sized(4).Reserved().PodSet(fixture.Role, 1).Reclaimable(2)}, "0 cpu", 1},
		{"an admission without a count", builders{uncounted}, "3 cpu", 1},
		{"a parent and its admitted variant", builders{sized(4).Reserved(), variant("a").Reserved(), variant("b")}, "4 cpu", 1},
		{"two variants that wait for their checks", builders{sized(4), variant("a").Reserved(), variant("b").Reserved()}, "8 cpu", 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var workloads []*object.Workload
			for _, obj := range fixture.Objects(tc.given...) {
				workloads = append(workloads, obj.(*object.Workload))
			}
			held, jobs := kueue.HeldBy(workloads)
			got := ""
			for _, quota := range held {
				got += quota.String()
			}
			assert.Equal(t, tc.want, got)
			assert.Equal(t, tc.jobs, jobs)
		})
	}
}

func TestAVariantsQuotaIsReturnedOnlyWithItsParents(t *testing.T) {
	variant := fixture.Object(fixture.Variant("v", fixture.Workload("w")).Reserved())
	assert.Nil(t, kueue.QuotaOf(variant.(*object.Workload)))
}
