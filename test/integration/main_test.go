// Package integration drives the real epilog binary against real servers.
package integration

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// common has Kueue's CRDs and no controller, so nothing but a test or epilog
// changes an object. Tests share it, each in a namespace of its own.
var common controlplane.Shared

func TestMain(m *testing.M) { common.Exit(m.Run()) }

func commonCluster(t *testing.T) *controlplane.Cluster {
	t.Helper()
	cluster, err := common.Get()
	require.NoError(t, err)
	return cluster
}

// ownCluster is for a test that disturbs the whole cluster.
func ownCluster(t *testing.T, api controlplane.WorkloadAPI) *controlplane.Cluster {
	t.Helper()
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{Workloads: api})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Stop()) })
	return cluster
}
