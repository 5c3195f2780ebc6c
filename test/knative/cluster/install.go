package main

import (
	"context"
	"fmt"
	"maps"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// A phase is a set of objects that can be created in any order.
type phase int

const (
	never phase = iota
	definitions
	configuration
	workloads
	// Webhooks come last, since they refuse everything until their pods run.
	webhooks
)

func phaseOf(object *unstructured.Unstructured) phase {
	switch object.GetName() {
	case "job-sink", "request-reply": // Their programs are not built.
		return never
	}
	switch object.GetKind() {
	case "HorizontalPodAutoscaler", "PodDisruptionBudget", "Image", "Certificate", "APIService":
		return never
	case "Namespace", "CustomResourceDefinition":
		return definitions
	case "Deployment":
		return workloads
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
		return webhooks
	default:
		return configuration
	}
}

// A component that is starved of CPU must not lose its lease.
var patientLeaders = map[string]string{"lease-duration": "120s", "renew-deadline": "100s", "retry-period": "10s"}

// settings are all the departures from the shipped ConfigMaps.
var settings = map[string]map[string]string{
	"knative-serving/config-leader-election":  patientLeaders,
	"knative-eventing/config-leader-election": patientLeaders,
	// The defaults are 60s and 30s.
	"knative-serving/config-autoscaler": {"stable-window": "6s", "scale-to-zero-grace-period": "2s"},
	// The chart's storage.claimName needs these.
	"knative-serving/config-features": {
		"kubernetes.podspec-persistent-volume-claim": "enabled",
		"kubernetes.podspec-persistent-volume-write": "enabled",
		"kubernetes.podspec-securitycontext":         "enabled",
	},
	// The visibility server needs API aggregation, and other kinds of job need their CRDs.
	"kueue-system/kueue-manager-config": {"controller_manager_config.yaml": `
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
health: {healthProbeBindAddress: ":8081"}
metrics: {bindAddress: "0"}
leaderElection: {leaderElect: true, resourceName: kueue, leaseDuration: 120s, renewDeadline: 100s, retryPeriod: 1s}
clientConnection: {qps: 50, burst: 100}
controller:
  groupKindConcurrency: {Job.batch: 5, Pod: 5, Workload.kueue.x-k8s.io: 5}
integrations: {frameworks: [batch/job, pod, deployment, statefulset]}
featureGates: {ElasticJobsViaWorkloadSlices: true, VisibilityOnDemand: false}
`},
}

func configure(object *unstructured.Unstructured) error {
	changes := settings[object.GetNamespace()+"/"+object.GetName()]
	if changes == nil || object.GetKind() != "ConfigMap" {
		return nil
	}
	shipped, _, _ := unstructured.NestedStringMap(object.Object, "data") // Some have no data.
	data := map[string]string{}
	maps.Copy(data, shipped)
	maps.Copy(data, changes)
	return unstructured.SetNestedStringMap(object.Object, data, "data")
}

func install(ctx context.Context, plane *controlplane.Cluster, objects []*unstructured.Unstructured, phases ...phase) error {
	for _, current := range phases {
		var creating errgroup.Group
		creating.SetLimit(8)
		for _, object := range objects {
			if phaseOf(object) == current {
				creating.Go(func() error { return create(ctx, plane, object) })
			}
		}
		if err := creating.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func create(ctx context.Context, plane *controlplane.Cluster, object *unstructured.Unstructured) error {
	err := configure(object)
	if err == nil {
		err = kube.IgnoreAlreadyExists(plane.Client.Create(ctx, object)) // Knative ships a few objects twice.
	}
	if err != nil {
		return fmt.Errorf("create %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return nil
}
