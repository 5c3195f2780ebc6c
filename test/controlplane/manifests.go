package controlplane

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// kueueComponent returns a path under config/components in the release of Kueue
// that test/tools pins, so that manifests always match the manager.
func kueueComponent(ctx context.Context, name string) (string, error) {
	output, err := command(ctx, "go", "-C", "test/tools", "mod", "download", "-json", "sigs.k8s.io/kueue").Output()
	if err != nil {
		return "", fmt.Errorf("download Kueue's module: %w: %s", err, output)
	}
	var module struct{ Dir string }
	if err := json.Unmarshal(output, &module); err != nil {
		return "", fmt.Errorf("locate Kueue's module: %w", err)
	}
	return filepath.Join(module.Dir, "config", "components", name), nil
}

// readKueueManifest decodes the documents of one of Kueue's files, in order.
func readKueueManifest(ctx context.Context, name string, into ...runtime.Object) error {
	path, err := kueueComponent(ctx, name)
	if err != nil {
		return err
	}
	manifest, err := os.ReadFile(path) //nolint:gosec // The path is in the module cache.
	if err != nil {
		return fmt.Errorf("read Kueue's manifest: %w", err)
	}
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(bytes.TrimPrefix(manifest, []byte("---\n"))))
	for _, object := range into {
		if err := decoder.Decode(object); err != nil {
			return fmt.Errorf("decode %s: %w", path, err)
		}
	}
	return nil
}
