package kueue_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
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
