package state

import (
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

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

// retryWithin spreads out the writers that came into conflict.
const retryWithin = 20 * time.Millisecond

// Update reads, changes and writes a ConfigMap until no other writer comes between, or ctx ends.
func (s ConfigMaps) Update(ctx context.Context, name string, mayCreate bool, change func(*corev1.ConfigMap) (changed bool, err error)) error {
	backoff := wait.Backoff{Steps: math.MaxInt, Duration: retryWithin / 10, Jitter: 9}
	conflict := func(err error) bool { return fault.Is(err, fault.Conflict) && ctx.Err() == nil }
	return retry.OnError(backoff, conflict, func() error {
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
		return s.PutConfigMap(ctx, stored)
	})
}
