//go:build knative

package knative

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/stage"
)

const releaseNamespace = "epilog"

// installChart creates what the chart renders, unchanged, and runs its Services and sources.
// It returns the functions by handler. Create namespaces first: a new one replaces the adapters.
func (c *cluster) installChart(t *testing.T) map[string]*function {
	crd, err := os.ReadFile("testdata/serving-crd.yaml")
	require.NoError(t, err)
	c.create(t, parse(t, crd)...)

	helm, err := controlplane.Tool(t.Context(), "helm")
	require.NoError(t, err)
	objects := parse(t, output(t, helm, "template", "epilog", filepath.Join(controlplane.Root(), "config", "chart"),
		"--namespace", releaseNamespace, "--values", "testdata/values.yaml"))
	c.create(t, objects...)

	functions := map[string]*function{}
	for _, service := range ofKind(objects, "Service.serving.knative.dev") {
		f := c.serve(t, service)
		functions[f.handler()] = f
	}
	for _, source := range ofKind(objects, "ApiServerSource.sources.knative.dev") {
		c.startAdapter(t, source)
	}
	c.startPings(t)
	for _, obj := range objects {
		if strings.HasSuffix(obj.GroupVersionKind().Group, ".knative.dev") {
			await(t, describe(obj)+" is Ready", func() error { return c.ready(t, obj) })
			t.Log(describe(obj), "is Ready")
		}
	}
	return functions
}

func ofKind(objects []*unstructured.Unstructured, groupKind string) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(objects), func(obj *unstructured.Unstructured) bool {
		return obj.GroupVersionKind().GroupKind().String() != groupKind
	})
}

// awaitWatch changes an object until the function hears of it. A source is Ready before it watches.
func awaitWatch(t *testing.T, s *stage.Stage, f *function, probe fixture.Builder) {
	require.NoError(t, s.Create(t.Context(), probe))
	obj, err := s.Get(t.Context(), probe)
	require.NoError(t, err)
	await(t, f.Name+" hears of "+describe(obj), func() error {
		if len(f.received(about(obj.GetName()))) > 0 {
			return nil
		}
		touch := fmt.Appendf(nil, `{"metadata":{"annotations":{"touched":"%d"}}}`, time.Now().Unix())
		return errors.Join(errors.New("no event yet"), s.Client.Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, touch)))
	})
}

func about(name string) func(delivery) bool {
	return func(d delivery) bool { return d.name == name }
}
