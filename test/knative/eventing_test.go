//go:build knative

package knative

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const eventingNamespace = "knative-eventing"

// startEventing runs Eventing's core, its channel-based Broker and the in-memory channel.
func (c *cluster) startEventing(t *testing.T) {
	dispatcher := c.addHost(t)
	// With no proxy to map ports, each program listens on its Service's.
	components := []struct {
		program, deployment, service string
		host                         host
		overrides                    []string
	}{
		{"webhook", "eventing-webhook", "eventing-webhook", c.addHost(t), []string{"WEBHOOK_PORT=443"}},
		{"channel_controller", "imc-controller", "inmemorychannel-webhook", c.addHost(t), []string{"WEBHOOK_PORT=443"}},
		{"controller", "eventing-controller", "", c.addHost(t), nil},
		{"mtchannel_broker", "mt-broker-controller", "", c.addHost(t), nil},
		{"channel_dispatcher", "imc-dispatcher", "imc-dispatcher", dispatcher, nil},
		{"filter", "mt-broker-filter", "broker-filter", c.addHost(t), []string{"FILTER_PORT=80"}},
		// The dispatcher routes by Host header, so as a proxy it answers for every channel's name.
		{"ingress", "mt-broker-ingress", "broker-ingress", c.addHost(t), []string{"INGRESS_PORT=80", "HTTP_PROXY=http://" + dispatcher.ip + ":8080"}},
	}

	hosts := map[string]host{}
	for _, component := range components {
		if component.service != "" {
			hosts[serviceDomain(component.service)] = component.host
		}
	}
	resolve(t, hosts)
	for _, obj := range eventingManifests(t) {
		if obj.GetKind() != "Service" {
			c.create(t, obj)
		} else if h, runs := hosts[serviceDomain(obj.GetName())]; runs {
			c.createService(t, obj, h)
		}
	}
	for _, component := range components {
		c.runDeployment(t, c.eventingDeployment(t, component.deployment), component.program, component.host, component.overrides...)
	}
	c.awaitWebhooks(t)
}

func serviceDomain(name string) string { return name + "." + eventingNamespace + ".svc.cluster.local" }

// eventingManifests returns each object once, though some files are links to others, with the namespace first.
func eventingManifests(t *testing.T) (objects []*unstructured.Unstructured) {
	seen := map[string]bool{}
	collect := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		manifest, err := os.ReadFile(path)
		for _, obj := range parse(t, manifest) {
			if !seen[describe(obj)] {
				seen[describe(obj)], objects = true, append(objects, obj)
			}
		}
		return err
	}
	for _, folder := range []string{"core", "brokers/mt-channel-broker", "channels/in-memory-channel"} {
		require.NoError(t, filepath.WalkDir(filepath.Join(knativeConfig, folder), collect))
	}
	// Webhooks go last, since nothing answers for them yet.
	rank := map[string]int{"Namespace": -1, "MutatingWebhookConfiguration": 1, "ValidatingWebhookConfiguration": 1}
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int { return rank[a.GetKind()] - rank[b.GetKind()] })
	return objects
}

func (c *cluster) createService(t *testing.T, service *unstructured.Unstructured, h host) {
	require.NoError(t, unstructured.SetNestedField(service.Object, h.ip, "spec", "clusterIP"))
	c.create(t, service)
	require.NoError(t, c.Client.Create(t.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.GetNamespace(),
			Name:      service.GetName(),
			Labels:    map[string]string{discoveryv1.LabelServiceName: service.GetName()},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{h.ip}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
	}))
}

func (c *cluster) eventingDeployment(t *testing.T, name string) *appsv1.Deployment {
	var deployment appsv1.Deployment
	await(t, name+" is scaled up", func() error {
		if err := c.Client.Get(t.Context(), client.ObjectKey{Namespace: eventingNamespace, Name: name}, &deployment); err != nil {
			return err
		}
		if ptr.Deref(deployment.Spec.Replicas, 1) == 0 {
			return errors.New("it has no replicas")
		}
		return nil
	})
	return &deployment
}

func (c *cluster) runDeployment(t *testing.T, deployment *appsv1.Deployment, program string, h host, overrides ...string) {
	program = filepath.Join(knativeBin, program)
	require.FileExists(t, program)
	c.run(t, &pod{ObjectKey: client.ObjectKeyFromObject(deployment), spec: deployment.Spec.Template.Spec, program: program, host: h}, overrides...)
	c.setStatus(t, deployment, `{"conditions":[{"type":"Available","status":"True"}]}`)
}

// awaitWebhooks returns once Eventing both defaults and validates. Before that, anything would be admitted.
func (c *cluster) awaitWebhooks(t *testing.T) {
	probes := parse(t, []byte(`
{apiVersion: eventing.knative.dev/v1, kind: Broker, metadata: {namespace: default, name: plain}}
---
{apiVersion: eventing.knative.dev/v1, kind: Trigger, metadata: {namespace: default, name: no-subscriber}, spec: {broker: plain}}`))
	await(t, "Eventing's webhooks are in force", func() error {
		broker, invalid := probes[0].DeepCopy(), probes[1].DeepCopy()
		if err := c.Client.Create(t.Context(), broker, client.DryRunAll); err != nil {
			return err
		}
		if _, defaulted, _ := unstructured.NestedMap(broker.Object, "spec", "delivery"); !defaulted {
			return errors.New("a Broker gets no defaults")
		}
		if c.Client.Create(t.Context(), invalid, client.DryRunAll) == nil {
			return errors.New("a Trigger without a subscriber is admitted")
		}
		return nil
	})
}

// startAdapter runs the Deployment that Eventing makes for an ApiServerSource.
func (c *cluster) startAdapter(t *testing.T, source *unstructured.Unstructured) {
	var adapter *appsv1.Deployment
	await(t, describe(source)+" has an adapter", func() error {
		var deployments appsv1.DeploymentList
		if err := c.Client.List(t.Context(), &deployments, client.InNamespace(source.GetNamespace())); err != nil {
			return err
		}
		i := slices.IndexFunc(deployments.Items, func(d appsv1.Deployment) bool { return metav1.IsControlledBy(&d, source) })
		if i < 0 {
			return errors.Join(errors.New("no Deployment"), c.ready(t, source))
		}
		adapter = &deployments.Items[i]
		return nil
	})
	c.runDeployment(t, adapter, "apiserver_receive_adapter", c.addHost(t))
}

// startPings runs the adapter that every PingSource shares.
func (c *cluster) startPings(t *testing.T) {
	c.runDeployment(t, c.eventingDeployment(t, "pingsource-mt-adapter"), "mtping", c.addHost(t))
}

// ready says why one of Knative's objects is not Ready.
func (c *cluster) ready(t *testing.T, obj *unstructured.Unstructured) error {
	live := obj.DeepCopy()
	if err := c.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), live); err != nil {
		return err
	}
	conditions := as[struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}](t, live).Status.Conditions
	if !meta.IsStatusConditionTrue(conditions, "Ready") {
		return fmt.Errorf("not Ready: %v", meta.FindStatusCondition(conditions, "Ready"))
	}
	return nil
}
