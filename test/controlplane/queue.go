package controlplane

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const (
	flavorName     = "default"
	localQueueName = "lq"
)

// CreateQueue gives a namespace the LocalQueue "lq", backed by a ClusterQueue that
// is named after the namespace and holds quota of the ResourceFlavor "default".
// It creates whichever of the four is missing. If Kueue runs, it waits until the
// queue is active.
func (c *Cluster) CreateQueue(ctx context.Context, namespace string, quota corev1.ResourceList) error {
	if err := c.createNamespace(ctx, namespace); err != nil {
		return err
	}
	localQueue := &kueue.LocalQueue{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: localQueueName},
		Spec:       kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(namespace)},
	}
	flavor := &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: flavorName}}
	for _, object := range []client.Object{flavor, clusterQueue(namespace, quota), localQueue} {
		if err := c.createInStoredVersion(ctx, object); err != nil {
			return fmt.Errorf("create queue in %s: %w", namespace, err)
		}
	}
	if !c.kueueRuns() {
		return nil
	}
	return eventually(ctx, func(ctx context.Context) error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(localQueue), localQueue); err != nil {
			return err
		}
		if !meta.IsStatusConditionTrue(localQueue.Status.Conditions, kueue.LocalQueueActive) {
			return fmt.Errorf("queue in %s is not active: %v", namespace, localQueue.Status.Conditions)
		}
		return nil
	})
}

func clusterQueue(name string, quota corev1.ResourceList) *kueue.ClusterQueue {
	queue := &kueue.ClusterQueue{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       kueue.ClusterQueueSpec{NamespaceSelector: &metav1.LabelSelector{}},
	}
	if len(quota) == 0 {
		return queue
	}
	resources := slices.Sorted(maps.Keys(quota))
	flavor := kueue.FlavorQuotas{Name: flavorName}
	for _, resource := range resources {
		flavor.Resources = append(flavor.Resources, kueue.ResourceQuota{Name: resource, NominalQuota: quota[resource]})
	}
	queue.Spec.ResourceGroups = []kueue.ResourceGroup{{CoveredResources: resources, Flavors: []kueue.FlavorQuotas{flavor}}}
	return queue
}

// createInStoredVersion relabels an object with the one version that is sure to
// be served. The fields that CreateQueue sets are the same in both.
func (c *Cluster) createInStoredVersion(ctx context.Context, object client.Object) error {
	kind, err := c.Client.GroupVersionKindFor(object)
	if err != nil {
		return err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	relabelled := &unstructured.Unstructured{Object: fields}
	relabelled.SetGroupVersionKind(c.workloadAPI().stored().WithKind(kind.Kind))
	return c.createIfAbsent(ctx, relabelled)
}
