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
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestGet(t *testing.T) {
	workload := fixture.Workload("train")
	for _, tc := range []struct {
		name      string
		answers   []answer
		wantCause fault.Cause
	}{
		{name: "found", answers: []answer{ok(string(fixture.JSON(workload)))}},
		{name: "a 404 that names the object", answers: []answer{failure(http.StatusNotFound, `"details":{"name":"train"}`)}, wantCause: fault.Gone},
		{name: "a bare 404 proves nothing", wantCause: fault.NotServed},
		{name: "forbidden", answers: []answer{failure(http.StatusForbidden)}, wantCause: fault.Forbidden},
		{name: "throttled", answers: []answer{failure(http.StatusTooManyRequests)}, wantCause: fault.Throttled},
		{name: "a field that makes no sense", answers: []answer{ok(`{"spec":{"podSets":7}}`)}, wantCause: fault.Invalid},
		{name: "not an object", answers: []answer{ok("<html>")}, wantCause: fault.ServerError},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newServer(t)
			s.on(workloadsPath+"/train", tc.answers...)

			obj, err := s.client.Get(t.Context(), fixture.Object(workload).Header().Ref())

			require.Equal(t, tc.wantCause, fault.CauseOf(err))
			assert.Equal(t, []string{""}, s.params(workloadsPath, "resourceVersion"), "one consistent read, never repeated")
			if err == nil {
				assert.Equal(t, fixture.Object(workload), obj)
			}
		})
	}
}

func TestGetLeavesOutTheNamespaceOfAClusterScopedKind(t *testing.T) {
	s := newServer(t)
	s.on(kueueGroup+"/v1beta2/admissionchecks/remote", ok(string(fixture.JSON(fixture.AdmissionCheck("remote", "example.com/check")))))

	_, err := s.client.Get(t.Context(), object.Ref{Kind: object.AdmissionCheckKind, Namespace: "team-a", Name: "remote"})

	assert.NoError(t, err)
}

func TestGetRefusesANameThatIsAPath(t *testing.T) {
	s := newServer(t)

	_, err := s.client.Get(t.Context(), object.Ref{Kind: object.PodKind, Namespace: "team-a", Name: "../secrets"})

	assert.Equal(t, fault.Invalid, fault.CauseOf(err))
	assert.Empty(t, s.to("/"))
}

func TestList(t *testing.T) {
	for _, collection := range []struct {
		kind schema.GroupKind
		path string
		item fixture.Builder
	}{{object.WorkloadKind, workloadsPath, fixture.Workload("train")}, {object.PodKind, podsPath, fixture.Pod("train")}} {
		page := list("after", collection.item)
		for _, tc := range []struct {
			name       string
			answers    []answer
			wantTokens []string
			wantCause  fault.Cause
			wantWait   time.Duration
			wantNext   string
		}{
			{name: "a page", answers: []answer{page}, wantTokens: []string{"given"}},
			{name: "an expired token has a successor", answers: []answer{failure(http.StatusGone, `"metadata":{"continue":"renewed"}`)}, wantTokens: []string{"given"}, wantCause: fault.Expired, wantNext: "renewed"},
			{name: "an expired token without a successor", answers: []answer{failure(http.StatusGone)}, wantTokens: []string{"given"}, wantCause: fault.Expired},
			{name: "throttled", answers: []answer{failure(http.StatusTooManyRequests, `"details":{"retryAfterSeconds":7}`)}, wantTokens: []string{"given"}, wantCause: fault.Throttled, wantWait: 7 * time.Second},
			{name: "throttled in plain text", answers: []answer{{http.StatusTooManyRequests, "Too many requests"}}, wantTokens: []string{"given"}, wantCause: fault.Throttled, wantWait: 7 * time.Second},
			{name: "the connection breaks within a page", answers: []answer{brokenOff}, wantTokens: []string{"given"}, wantCause: fault.Unreachable},
			{name: "half a page is no page", answers: []answer{ok(page.body[:len(page.body)-10])}, wantTokens: []string{"given"}, wantCause: fault.ServerError},
		} {
			t.Run(collection.kind.Kind+"/"+tc.name, func(t *testing.T) {
				s := newServer(t)
				s.on(collection.path, tc.answers...)

				got, err := s.client.List(t.Context(), object.ListOptions{Kind: collection.kind, Namespace: "team-a", Token: "given"})

				require.Equal(t, tc.wantCause, fault.CauseOf(err), "%v", err)
				assert.Equal(t, tc.wantTokens, s.params(collection.path, "continue"))
				if err != nil {
					assert.Equal(t, tc.wantWait, fault.Of(err).RetryAfter)
					assert.Equal(t, tc.wantNext, got.Next)
					assert.NotContains(t, err.Error(), fixture.Secret)
					return
				}
				assert.Equal(t, []string{"train"}, names(got.Objects))
				assert.Equal(t, "after", got.Next)
			})
		}
	}
}

func TestAMalformedItemCostsNoOther(t *testing.T) {
	s := newServer(t)
	s.on(workloadsPath, ok(`{"items":[
		{"metadata":{"name":"a"},"status":{"conditions":[{"lastTransitionTime":"yesterday"},{}],"admission":{}}},
		{"metadata":{"name":"b"},"status":{"conditions":[{"lastTransitionTime":"2026-01-01T00:00:00,5Z"}]}}]}`))

	page, err := s.client.List(t.Context(), object.ListOptions{Kind: object.WorkloadKind, Namespace: fixture.Namespace})

	require.NoError(t, err)
	require.Len(t, page.Objects, 2)
	assert.ErrorContains(t, page.Objects[0].Header().Malformed, "lastTransitionTime")
	assert.NoError(t, page.Objects[1].Header().Malformed)
}

func TestOnlyFlowControlThrottlesAnOwnersKind(t *testing.T) {
	jobSets := object.KindOf("jobset.x-k8s.io/v1alpha2", "JobSet")
	for _, tc := range []struct {
		name    string
		kind    schema.GroupKind
		oneKind bool
		want    fault.Cause
	}{
		{"flow control", jobSets, false, fault.Throttled},
		{"an owner's storage", jobSets, true, fault.ServerError},
		{"the storage that all tenants need", object.WorkloadKind, true, fault.Throttled},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, fault.CauseOf(new(Client).noting(tc.kind, &fault.Error{Cause: fault.Throttled, OneKind: tc.oneKind})))
		})
	}
}
