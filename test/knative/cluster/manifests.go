package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/epilog-k8s/epilog/test/knative/client"
)

const (
	// Serving asks no registry about an image under this name.
	localImages = "ko.local/"
	// kueueImage is the one in Kueue's manifests.
	kueueImage = "us-central1-docker.pkg.dev/k8s-staging-images/kueue/kueue:main"
)

// knativeManifests are folders of Go modules. A module has no symbolic links, so Serving's lacks what it takes from the next two.
var knativeManifests = []struct{ module, folder string }{
	{"knative.dev/serving", "config/core"},
	{"knative.dev/networking", "config"},
	{"knative.dev/caching", "config"},
	{"knative.dev/eventing", "config/core"},
	{"knative.dev/eventing", "third_party/eventing-integrations-latest"},
	{"knative.dev/eventing", "config/brokers/mt-channel-broker"},
	{"knative.dev/eventing", "config/channels/in-memory-channel"},
}

// readManifests returns the objects that Kueue and Knative ship, at the versions that were built.
func readManifests(ctx context.Context) ([]*unstructured.Unstructured, error) {
	kueue, err := client.Shell(ctx, `kubectl kustomize "$(go -C test/tools list -m -f '{{.Dir}}' sigs.k8s.io/kueue)/config/default"`)
	if err != nil {
		return nil, err
	}
	texts := []string{kueue}
	for _, source := range knativeManifests {
		module, err := client.Shell(ctx, "go -C test/tools/knative list -m -f '{{.Dir}}' "+source.module)
		if err != nil {
			return nil, err
		}
		err = filepath.WalkDir(filepath.Join(strings.TrimSpace(module), source.folder), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".yaml" {
				return err
			}
			text, err := os.ReadFile(path)
			texts = append(texts, strings.ReplaceAll(string(text), "ko://", localImages))
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return decode(strings.Join(texts, "\n---\n"))
}

func decode(manifests string) (objects []*unstructured.Unstructured, err error) {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		var fields map[string]any
		err := decoder.Decode(&fields)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, fmt.Errorf("decode a manifest: %w", err)
		}
		if fields != nil {
			objects = append(objects, &unstructured.Unstructured{Object: fields})
		}
	}
}
