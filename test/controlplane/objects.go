package controlplane

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (c *Cluster) createNamespace(ctx context.Context, name string) error {
	return c.createIfAbsent(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

func (c *Cluster) createIfAbsent(ctx context.Context, object client.Object) error {
	if err := c.Client.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("create %s: %w", object.GetName(), err)
	}
	return nil
}

func (c *Cluster) deleteIfPresent(ctx context.Context, objects ...client.Object) error {
	for _, object := range objects {
		if err := c.Client.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete %s: %w", object.GetName(), err)
		}
	}
	return nil
}
