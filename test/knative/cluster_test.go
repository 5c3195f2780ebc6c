//go:build knative

package knative

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

const (
	patience     = 2 * time.Minute
	pollInterval = 250 * time.Millisecond
)

// cluster is a control plane and the pods that the test runs for it.
type cluster struct {
	*controlplane.Cluster
	*network
	pods []*pod
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{network: newNetwork(t)}
	var err error
	c.Cluster, err = controlplane.Start(t.Context(), controlplane.Options{Address: bridgeIP})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			c.showLogs(t)
		}
		require.NoError(t, c.Stop())
	})
	_, err = c.StartControllerManager(t.Context(), "--controllers=clusterrole-aggregation")
	require.NoError(t, err)
	return c
}

// create waits for each object's kind to be served, but takes a refusal as final.
func (c *cluster) create(t *testing.T, objects ...*unstructured.Unstructured) {
	t.Helper()
	for _, obj := range objects {
		var err error
		await(t, obj.GetKind()+" is served", func() error {
			if err = c.Client.Create(t.Context(), obj, client.FieldValidation("Strict")); meta.IsNoMatchError(err) {
				return err
			}
			return nil
		})
		require.NoError(t, err, "create %s", describe(obj))
	}
}

func (c *cluster) setStatus(t *testing.T, obj client.Object, status string) {
	t.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))
	require.NoError(t, c.Client.Status().Patch(t.Context(), obj, patch))
}

// await repeats a check until it passes, and on giving up reports its last reason.
func await(t *testing.T, what string, check func() error) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, check()) }, patience, pollInterval, what)
}

func parse(t *testing.T, manifest []byte) (objects []*unstructured.Unstructured) {
	t.Helper()
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest))
	for {
		var obj *unstructured.Unstructured
		err := decoder.Decode(&obj)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		if obj != nil {
			objects = append(objects, obj)
		}
	}
}

func as[T any](t *testing.T, obj *unstructured.Unstructured) *T {
	t.Helper()
	typed := new(T)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, typed))
	return typed
}

func describe(obj *unstructured.Unstructured) string {
	return fmt.Sprintf("%s %s", obj.GetKind(), client.ObjectKeyFromObject(obj))
}
