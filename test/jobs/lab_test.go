// Package jobs runs the same Jobs under Kubernetes' Job controller and under jobrunner, and compares them.
package jobs

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/product"
)

// lab is a control plane with Kubernetes' own controllers.
type lab struct {
	*controlplane.Cluster
	controllers *controlplane.Process
	namespaces  atomic.Int32
}

func newLab(t *testing.T, api controlplane.WorkloadAPI) *lab {
	t.Helper()
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{Workloads: api})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Stop()) })
	l := &lab{Cluster: cluster}
	l.startControllers(t)
	return l
}

func (l *lab) startControllers(t *testing.T) {
	t.Helper()
	var err error
	l.controllers, err = l.StartControllerManager(t.Context(),
		"--controllers=job,garbagecollector,cronjob,ttl-after-finished,resourcequota", "--kube-api-qps=5000", "--kube-api-burst=5000")
	if errors.Is(err, controlplane.ErrNoControllerManager) {
		t.Skip(err)
	}
	require.NoError(t, err)
}

func (l *lab) connected(args ...string) []string {
	return slices.Concat(args, []string{"--kubeconfig", l.Kubeconfig, "--state-namespace", "default"})
}

// startRunner never sweeps twice, so that a missed event or timer fails the test.
func (l *lab) startRunner(t *testing.T, handlers string, flags ...string) *product.Process {
	t.Helper()
	epilog := product.Start(t, append(l.connected("run", "-A", "--apply", "--handlers", handlers, "--sweep-every", "1h"), flags...)...)
	epilog.AwaitLog("msg=watching")
	return epilog
}

func (l *lab) nextNamespace() string { return fmt.Sprintf("side-%03d", l.namespaces.Add(1)) }

// scenario is a script that is played once under each controller.
type scenario struct {
	name string
	play func(*side)
	// differs marks a deliberate difference, which the script asserts for itself.
	differs bool
}

// compare plays all scenarios at once, since most of their time goes on waiting out a backoff.
func (l *lab) compare(t *testing.T, scenarios ...scenario) {
	t.Helper()
	var all sync.WaitGroup
	for _, sc := range scenarios {
		all.Go(func() { t.Run(sc.name, func(t *testing.T) { l.playBoth(t, sc) }) })
	}
	all.Wait()
}

func (l *lab) playBoth(t *testing.T, sc scenario) {
	builtIn, runner := l.newSide(t, false), l.newSide(t, true)
	var both sync.WaitGroup
	for name, s := range map[string]*side{"Kubernetes": builtIn, "jobrunner": runner} {
		both.Go(func() { t.Run(name, func(t *testing.T) { s.t = t; sc.play(s) }) })
	}
	both.Wait()
	if t.Failed() || sc.differs || builtIn.t == t || runner.t == t { // -run may have left a side out
		return
	}
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, builtIn.outcome(), runner.outcome())
	}, product.Patience, time.Second)
}
