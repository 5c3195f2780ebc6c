package node

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
)

// gatewayHost is the name to which Serving points each Knative Service's own.
const gatewayHost = "gateway.knative-serving." + serviceDomain

var ingresses = schema.GroupVersionResource{Group: "networking.internal.knative.dev", Version: "v1alpha1", Resource: "ingresses"}

const readyIngress = `{"status": {
	"observedGeneration": %d,
	"conditions": [
		{"type": "LoadBalancerReady", "status": "True", "lastTransitionTime": %q},
		{"type": "NetworkConfigured", "status": "True", "lastTransitionTime": %[2]q},
		{"type": "Ready", "status": "True", "lastTransitionTime": %[2]q}
	],
	"publicLoadBalancer": {"ingress": [{"domainInternal": %[3]q}]},
	"privateLoadBalancer": {"ingress": [{"domainInternal": %[3]q}]}
}}`

// ingress is what the gateway needs of Knative's Ingress.
type ingress struct {
	Spec struct {
		Rules []struct {
			Hosts []string `json:"hosts"`
			HTTP  struct {
				Paths []struct {
					Splits []split `json:"splits"`
				} `json:"paths"`
			} `json:"http"`
		} `json:"rules"`
	} `json:"spec"`
}

// A split is one revision's share of the traffic. The activator finds the revision by its headers.
type split struct {
	Namespace string            `json:"serviceNamespace"`
	Service   string            `json:"serviceName"`
	Port      int32             `json:"servicePort"`
	Percent   int               `json:"percent"`
	Headers   map[string]string `json:"appendHeaders"`
}

// routes gives each host's traffic to the revision that has the largest share.
func routes(object *unstructured.Unstructured) (map[string]split, error) {
	var in ingress
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &in); err != nil {
		return nil, err
	}
	byHost := map[string]split{}
	for _, rule := range in.Spec.Rules {
		for _, path := range rule.HTTP.Paths {
			for _, host := range rule.Hosts {
				byHost[host] = slices.MaxFunc(path.Splits, func(a, b split) int { return cmp.Compare(a.Percent, b.Percent) })
			}
		}
	}
	return byHost, nil
}

// gateway is a Knative ingress for requests from inside the cluster.
type gateway struct {
	*node
	api    dynamic.NamespaceableResourceInterface
	routes sync.Map // host -> split
}

// serveIngress needs Serving's CRDs to be there.
func (n *node) serveIngress(ctx context.Context) error {
	client, err := dynamic.NewForConfig(n.API)
	if err != nil {
		return err
	}
	g := &gateway{node: n, api: client.Resource(ingresses)}
	handler, err := recordDeliveries(n.LogDir, g)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", GatewayIP+":80")
	if err != nil {
		return err
	}
	go func() { n.Log.Error("the gateway has stopped", "error", http.Serve(listener, handler)) }()

	informer := dynamicinformer.NewFilteredDynamicInformer(client, ingresses, metav1.NamespaceAll, 0, nil, nil).Informer()
	// A route can stay when its Ingress goes, because its host no longer resolves.
	_, err = informer.AddEventHandler(onChange(func(in *unstructured.Unstructured) { g.admit(ctx, in) }, func(*unstructured.Unstructured) {}))
	go informer.RunWithContext(ctx)
	return err
}

func (g *gateway) admit(ctx context.Context, in *unstructured.Unstructured) {
	if observed, _, _ := unstructured.NestedInt64(in.Object, "status", "observedGeneration"); observed == in.GetGeneration() {
		return
	}
	byHost, err := routes(in)
	if err != nil {
		g.Log.Error("cannot read an Ingress", "ingress", in.GetName(), "error", err)
		return
	}
	for host, target := range byHost {
		g.routes.Store(host, target)
	}
	g.persist(ctx, "admit "+in.GetName(), func() error {
		status := fmt.Appendf(nil, readyIngress, in.GetGeneration(), time.Now().UTC().Format(time.RFC3339), gatewayHost)
		_, err := g.api.Namespace(in.GetNamespace()).Patch(ctx, in.GetName(), types.MergePatchType, status, metav1.PatchOptions{}, "status")
		return err
	})
}

// A connection that was kept would outlast a change of the Service's endpoints.
var withoutKeepAlive = &http.Transport{DisableKeepAlives: true}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route, found := g.routes.Load(r.Host)
	if !found {
		http.Error(w, "no Ingress has the host "+r.Host, http.StatusNotFound)
		return
	}
	target := route.(split)
	service, err := g.services.Services(target.Namespace).Get(target.Service)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	proxy := httputil.ReverseProxy{Transport: withoutKeepAlive, Rewrite: func(request *httputil.ProxyRequest) {
		request.Out.URL.Scheme, request.Out.URL.Host = "http", hostPort(service.Spec.ClusterIP, target.Port)
		for name, value := range target.Headers {
			request.Out.Header.Set(name, value)
		}
	}}
	proxy.ServeHTTP(w, r)
}
