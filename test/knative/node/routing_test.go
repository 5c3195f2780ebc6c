package node

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

func TestDNS(t *testing.T) {
	services := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for _, text := range []string{
		`{metadata: {name: plain, namespace: ns}, spec: {clusterIP: 10.96.1.1}}`,
		`{metadata: {name: headless, namespace: ns}, spec: {clusterIP: None}}`,
		`{metadata: {name: function, namespace: ns}, spec: {type: ExternalName, externalName: ` + gatewayHost + `}}`,
	} {
		require.NoError(t, services.Add(parse[corev1.Service](t, text)))
	}
	for _, tc := range []struct {
		name string
		kind dnsmessage.Type
		code dnsmessage.RCode
		want []string
	}{
		{"plain.ns.svc.cluster.local.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, []string{"10.96.1.1"}},
		{"plain.ns.svc.cluster.local.", dnsmessage.TypeAAAA, dnsmessage.RCodeSuccess, nil},
		{"function.ns.svc.cluster.local.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, []string{GatewayIP}},
		{"headless.ns.svc.cluster.local.", dnsmessage.TypeA, dnsmessage.RCodeNameError, nil},
		{"plain.ns.svc.cluster.local.ns.svc.cluster.local.", dnsmessage.TypeA, dnsmessage.RCodeNameError, nil},
		{"plain.ns.", dnsmessage.TypeA, dnsmessage.RCodeNameError, nil},
	} {
		t.Run(tc.name+tc.kind.String(), func(t *testing.T) {
			question := dnsmessage.Question{Name: dnsmessage.MustNewName(tc.name), Type: tc.kind}
			reply := answer(corelisters.NewServiceLister(services), dnsmessage.Message{Questions: []dnsmessage.Question{question}})

			var got []string
			for _, record := range reply.Answers {
				got = append(got, netip.AddrFrom4(record.Body.(*dnsmessage.AResource).A).String())
			}
			assert.Equal(t, tc.code, reply.RCode)
			assert.Equal(t, tc.want, got)
		})
	}
}

func TestAServiceLeadsToReadyEndpointsByThePortsName(t *testing.T) {
	slices := []*discoveryv1.EndpointSlice{parse[discoveryv1.EndpointSlice](t, `
ports: [{name: http, port: 8012}, {name: metrics, port: 9090}]
endpoints:
  - {addresses: [10.244.0.2], conditions: {ready: true}}
  - {addresses: [10.244.0.3], conditions: {ready: false}}
  - {addresses: [10.244.0.4]}`)}

	assert.Equal(t, []string{"10.244.0.2:8012", "10.244.0.4:8012"}, readyEndpoints(slices, "http"))
	assert.Empty(t, readyEndpoints(slices, "https"))
}

func TestEachHostGoesToItsLargestSplit(t *testing.T) {
	got, err := routes(parse[unstructured.Unstructured](t, `
kind: Ingress
spec:
  rules:
    - hosts: [triage.epilog, triage.epilog.svc]
      http:
        paths:
          - splits:
              - {serviceName: triage-00001, percent: 0}
              - {serviceName: triage-00002, serviceNamespace: epilog, servicePort: 80, percent: 100, appendHeaders: {Knative-Serving-Revision: triage-00002}}`))

	require.NoError(t, err)
	want := split{Namespace: "epilog", Service: "triage-00002", Port: 80, Percent: 100, Headers: map[string]string{"Knative-Serving-Revision": "triage-00002"}}
	assert.Equal(t, map[string]split{"triage.epilog": want, "triage.epilog.svc": want}, got)
}
