package cluster

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
)

func TestVersion(t *testing.T) {
	for _, tc := range []struct {
		name      string
		arrange   func(*server)
		want      string
		wantCause fault.Cause
	}{
		{name: "as Kueue ships", arrange: func(*server) {}, want: "v1beta2"},
		{name: "the only version", arrange: func(s *server) { s.serveKueue("v1beta1", "v1beta1") }, want: "v1beta1"},
		{name: "the stored version over the preferred one", arrange: func(s *server) { s.serveKueue("v1beta1", "v1beta2", "v1beta1") }, want: "v1beta1"},
		{name: "the preferred version when none is said to be stored", arrange: func(s *server) { s.serveKueue("", "v1beta2", "v1beta1") }, want: "v1beta2"},
		{name: "past a version that has other kinds only", want: "v1beta1", arrange: func(s *server) {
			s.serveKueue("v1beta1", "v1alpha1", "v1beta1")
			s.on(kueueGroup+"/v1alpha1", ok(`{"resources":[{"name":"topologies","kind":"Topology"}]}`))
		}},
		{name: "past a version that has just been withdrawn", want: "v1beta1", arrange: func(s *server) {
			s.serveKueue("v1beta1", "v1beta2", "v1beta1")
			s.on(kueueGroup + "/v1beta2")
		}},
		{name: "no Kueue", arrange: func(s *server) { s.on(kueueGroup) }, wantCause: fault.NotServed},
		{name: "a group without Workloads", arrange: func(s *server) { s.serveKueue("") }, wantCause: fault.NotServed},
		{name: "a failure proves no absence", arrange: func(s *server) { s.on(kueueGroup+"/v1beta2", failure(http.StatusServiceUnavailable)) }, wantCause: fault.ServerError},
		{name: "an answer that is not JSON", arrange: func(s *server) { s.on(kueueGroup, ok("<html>")) }, wantCause: fault.ServerError},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newServer(t)
			tc.arrange(s)

			version, err := s.client.Version(t.Context(), object.WorkloadKind)

			assert.Equal(t, tc.wantCause, fault.CauseOf(err))
			assert.Equal(t, tc.want, version)
		})
	}
}

func TestHowLongDiscoveryIsBelieved(t *testing.T) {
	served := func(*server) {}
	absent := func(s *server) { s.on(kueueGroup) }
	failing := func(s *server) { s.on(kueueGroup, failure(http.StatusInternalServerError)) }
	for _, tc := range []struct {
		name  string
		first func(*server)
		later time.Duration
		want  string
	}{
		{"a version is remembered", served, servedFor - time.Second, "v1beta2"},
		{"until it is old", served, servedFor, "v1beta1"},
		{"absence is remembered", absent, notServedFor - time.Second, ""},
		{"but only briefly", absent, notServedFor, "v1beta1"},
		{"a failure is not remembered", failing, 0, "v1beta1"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newServer(t)
			tc.first(s)
			_, _ = s.client.Version(t.Context(), object.WorkloadKind)
			s.serveKueue("v1beta1", "v1beta1")
			s.now = s.now.Add(tc.later)

			version, _ := s.client.Version(t.Context(), object.WorkloadKind)

			assert.Equal(t, tc.want, version)
		})
	}
}

func TestAWithdrawnVersionIsForgotten(t *testing.T) {
	s := newServer(t)
	_, err := s.client.List(t.Context(), object.ListOptions{Kind: object.WorkloadKind, Namespace: "team-a"})
	require.Equal(t, fault.NotServed, fault.CauseOf(err))
	s.serveKueue("v1beta1", "v1beta1")

	version, err := s.client.Version(t.Context(), object.WorkloadKind)

	require.NoError(t, err)
	assert.Equal(t, "v1beta1", version)
}

func TestKindsThatNeedNoDiscovery(t *testing.T) {
	for kind, wantCause := range map[schema.GroupKind]fault.Cause{
		object.PodKind: "",
		object.JobKind: "",
		{Group: "../version", Kind: "FromAnOwnerReference"}: fault.NotServed,
	} {
		t.Run(kind.Kind, func(t *testing.T) {
			s := newServer(t)
			_, err := s.client.Version(t.Context(), kind)
			assert.Equal(t, wantCause, fault.CauseOf(err))
			assert.Empty(t, s.to("/"))
		})
	}
}
