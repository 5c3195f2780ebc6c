package state

import (
	"context"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/fault"
)

// Client is the part of a cluster that holds state.
type Client interface {
	GetConfigMap(ctx context.Context, namespace, name string) (*corev1.ConfigMap, error)
	// PutConfigMap creates one that has no resourceVersion, and otherwise replaces that version.
	PutConfigMap(ctx context.Context, configMap *corev1.ConfigMap) error
}

// ConfigMaps is the ConfigMaps of epilog's own namespace.
type ConfigMaps struct {
	Client
	Namespace string
}

// Read returns the ConfigMap, or an empty one without a resourceVersion if there is none.
func (s ConfigMaps) Read(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	stored, err := s.GetConfigMap(ctx, s.Namespace, name)
	if fault.Is(err, fault.Gone) {
		stored, err = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Namespace, Name: name, Labels: map[string]string{"app.kubernetes.io/name": "epilog"},
		}}, nil
	}
	if err == nil && stored.Data == nil {
		stored.Data = map[string]string{}
	}
	return stored, err
}

// Update reads, changes and writes a ConfigMap until no other writer comes between, or ctx ends.
func (s ConfigMaps) Update(ctx context.Context, name string, mayCreate bool, change func(*corev1.ConfigMap) (changed bool, err error)) error {
	for {
		stored, err := s.Read(ctx, name)
		if err != nil {
			return err
		}
		if changed, err := change(stored); err != nil || !changed {
			return err
		}
		if stored.ResourceVersion == "" && !mayCreate {
			return fault.New(fault.Gone, "there is no ConfigMap %s", name)
		}
		if err = s.PutConfigMap(ctx, stored); !fault.Is(err, fault.Conflict) {
			return err
		}
		select {
		case <-time.After(rand.N(20 * time.Millisecond)):
		case <-ctx.Done():
			return err
		}
	}
}
