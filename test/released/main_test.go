// Package released checks that today's binary opens what earlier releases stored.
//
// It goes through the binary and imports none of the product's packages, so
// that no change to them can change these tests along with it.
package released

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/product"
	"github.com/epilog-k8s/epilog/test/stage"
)

// common is the package's one control plane. It has no controllers, and each test has a namespace of its own.
var common controlplane.Shared

func TestMain(m *testing.M) { common.Exit(m.Run()) }

// format1 returns an absolute path, because epilog runs in a folder of its own.
func format1(name string) string {
	return filepath.Join(controlplane.Root(), "test", "released", "testdata", "format1", name)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func decodeLines[T any](t *testing.T, text string) []T {
	t.Helper()
	var values []T
	for line := range strings.Lines(text) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}

// finding has the fields of a finding that are promised to stay. The message is not one of them.
type finding struct {
	Handler, Kind, Namespace, Name, UID string
	Action, State, Reason               string
	Time, Event                         string
	Quota                               struct {
		ClusterQueue string
		Resources    map[string]string
	}
}

// reasons returns how many findings have each state and reason, such as "waiting Paused".
func reasons(t *testing.T, epilog *product.Process) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for _, f := range decodeLines[finding](t, epilog.Stdout()) {
		counts[f.State+" "+f.Reason]++
	}
	return counts
}

// scene is a test's namespace, and the tap through which its epilog reaches the cluster.
type scene struct {
	*controlplane.Cluster
	t         *testing.T
	namespace string
	tap       *controlplane.Tap
}

// newScene starts a parallel test in a namespace that holds the objects in the files, and nothing else.
func newScene(t *testing.T, namespace string, files ...string) *scene {
	t.Helper()
	t.Parallel()
	cluster, err := common.Get()
	require.NoError(t, err)
	s := &scene{Cluster: cluster, t: t, namespace: namespace}

	// A slow build must not use up a stored wait after the test has set the clock.
	_, err = controlplane.Build(t.Context(), "./functions/epilog")
	require.NoError(t, err)
	_, err = stage.New(t.Context(), s.Client, namespace)
	require.NoError(t, err)
	s.tap, err = s.Tap()
	require.NoError(t, err)
	t.Cleanup(s.tap.Close)

	// Namespaces have fixed names, so with -count an earlier run has left objects here.
	for _, prefix := range storedAt {
		_, err := s.TakeStored(t.Context(), prefix+namespace+"/")
		require.NoError(t, err)
	}
	for _, file := range files {
		for _, obj := range decodeLines[*unstructured.Unstructured](t, readFile(t, format1(file))) {
			s.restore(obj)
		}
	}
	return s
}

var storedAt = map[string]string{
	"ConfigMap": "/registry/configmaps/",
	"Job":       controlplane.StoredJobs,
	"Pod":       controlplane.StoredPods,
	"Workload":  controlplane.StoredWorkloads,
}

// restore writes straight to etcd. A create would give the object a new UID, and state and ledgers refer to the old one.
func (s *scene) restore(obj *unstructured.Unstructured) {
	s.t.Helper()
	obj.SetNamespace(s.namespace)
	value, err := obj.MarshalJSON()
	require.NoError(s.t, err)
	key := storedAt[obj.GetKind()] + s.namespace + "/" + obj.GetName()
	require.NoError(s.t, s.PutStored(s.t.Context(), slices.Values([]controlplane.Stored{{Key: []byte(key), Value: value}})))
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		assert.NoError(t, s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(obj), obj.DeepCopy()))
	}, product.Patience, product.Poll)
}

// setClock sets the time at which the API server dates its answers. epilog goes by that, so stored times need no shifting.
func (s *scene) setClock(now time.Time) { s.tap.ShiftClock(time.Until(now)) }

func (s *scene) flags(more ...string) []string {
	return append([]string{"--kubeconfig", s.tap.Kubeconfig, "-n", s.namespace, "--state-namespace", s.namespace, "--apply"}, more...)
}

// workloads returns the names of the Workloads that are left.
func (s *scene) workloads() []string {
	s.t.Helper()
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("kueue.x-k8s.io/v1beta2")
	list.SetKind("WorkloadList")
	require.NoError(s.t, s.Client.List(s.t.Context(), list, client.InNamespace(s.namespace)))
	var names []string
	for _, workload := range list.Items {
		names = append(names, workload.GetName())
	}
	return names
}
