// Package chart tests what a cluster installs: the chart, as Helm renders it, and the programs under its accounts.
package chart

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

var (
	modes     = []string{"knative", "standalone"}
	configDir = filepath.Join(controlplane.Root(), "config")
	chartDir  = filepath.Join(configDir, "chart")
)

func tool(t *testing.T, name string) string {
	t.Helper()
	program, err := controlplane.Tool(t.Context(), name)
	require.NoError(t, err)
	return program
}

// run returns a program's stdout. Its stderr is in the error.
func run(t *testing.T, program string, args ...string) ([]byte, error) {
	t.Helper()
	// The test cache knows only of the files that this process looks at.
	require.NoError(t, fs.WalkDir(os.DirFS(configDir), ".", func(_ string, _ fs.DirEntry, err error) error { return err }))

	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s%s", err, stdout, &stderr)
	}
	return stdout, nil
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(text)
}

// writeFile returns the name of a new file.
func writeFile(t *testing.T, text string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

func template(t *testing.T, namespace, values string, flags ...string) ([]byte, error) {
	t.Helper()
	return run(t, tool(t, "helm"), append([]string{"template", "epilog", chartDir, "--namespace", namespace, "--set", values}, flags...)...)
}

// manifests are the objects of one rendering.
type manifests []*unstructured.Unstructured

func render(t *testing.T, namespace, values string, flags ...string) manifests {
	t.Helper()
	text, err := template(t, namespace, values, flags...)
	require.NoError(t, err)
	return parse(t, text)
}

func parse(t *testing.T, text []byte) manifests {
	t.Helper()
	var all manifests
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		obj := new(unstructured.Unstructured)
		err := decoder.Decode(obj)
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		if obj.Object != nil {
			all = append(all, obj)
		}
	}
}

func (m manifests) of(kinds ...string) manifests {
	var found manifests
	for _, kind := range kinds {
		for _, obj := range m {
			if obj.GetKind() == kind {
				found = append(found, obj)
			}
		}
	}
	return found
}

func (m manifests) names() []string {
	var names []string
	for _, obj := range m {
		names = append(names, obj.GetName())
	}
	return names
}

// named returns the object "Kind/name". The name may be a pattern, as path.Match takes it.
func (m manifests) named(t *testing.T, id string) *unstructured.Unstructured {
	t.Helper()
	kind, name, _ := strings.Cut(id, "/")
	for _, obj := range m.of(kind) {
		if matches, _ := path.Match(name, obj.GetName()); matches {
			return obj
		}
	}
	require.FailNow(t, "not rendered", id)
	return nil
}

func as[T any](t *testing.T, obj *unstructured.Unstructured) T {
	t.Helper()
	var typed T
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &typed))
	return typed
}

// podOf returns the pod of a Service or a Deployment.
func podOf(t *testing.T, obj *unstructured.Unstructured) corev1.PodSpec {
	t.Helper()
	return podTemplateOf(t, obj).Spec
}

func podTemplateOf(t *testing.T, obj *unstructured.Unstructured) corev1.PodTemplateSpec {
	t.Helper()
	type workload struct {
		Spec struct {
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	return as[workload](t, obj).Spec.Template
}

func environment(pod corev1.PodSpec) []string {
	var env []string
	for _, variable := range pod.Containers[0].Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}
