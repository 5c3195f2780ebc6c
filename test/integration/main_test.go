// Package integration drives the real epilog binary against real servers.
package integration

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// common has Kueue's CRDs and no controller, so nothing but a test or epilog
// changes an object. Tests share it, each in a namespace of its own.
var common struct {
	once    sync.Once
	cluster *controlplane.Cluster
	err     error
}

func TestMain(m *testing.M) {
	status := m.Run()
	if common.cluster != nil {
		if err := common.cluster.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	os.Exit(status)
}

func commonCluster(t *testing.T) *controlplane.Cluster {
	t.Helper()
	common.once.Do(func() { common.cluster, common.err = controlplane.Start(context.Background(), controlplane.Options{}) })
	require.NoError(t, common.err)
	return common.cluster
}

// ownCluster is for a test that disturbs the whole cluster.
func ownCluster(t *testing.T, api controlplane.WorkloadAPI) *controlplane.Cluster {
	t.Helper()
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{Workloads: api})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Stop()) })
	return cluster
}
