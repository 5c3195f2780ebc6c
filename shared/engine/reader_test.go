package engine_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func names(objects []object.Object) (all []string) {
	for _, obj := range objects {
		all = append(all, obj.Header().Name)
	}
	return all
}

func TestFind(t *testing.T) {
	owned := func(name string) *fixture.WorkloadBuilder { return fixture.Workload(name).For(fixture.Job("train")) }
	unlabelled, stranger := owned("unlabelled").Without(kueue.JobUIDLabel), fixture.Workload("stranger").For(fixture.Job("other"))
	for _, tc := range []struct {
		name         string
		given        []fixture.Builder
		expiresAt    int
		want         []string
		wantRequests int
		wantCause    fault.Cause
	}{
		{name: "the first selector that yields is enough", given: []fixture.Builder{owned("a"), unlabelled, stranger}, want: []string{"a"}, wantRequests: 1},
		{name: "else the next is tried", given: []fixture.Builder{unlabelled, stranger}, want: []string{"unlabelled"}, wantRequests: 2},
		{name: "nothing matches", given: []fixture.Builder{stranger}, wantRequests: 2},
		{name: "every page is read", given: []fixture.Builder{owned("a"), owned("b")}, want: []string{"a", "b"}, wantRequests: 2},
		{name: "pages of two revisions are not joined", given: []fixture.Builder{owned("a"), owned("b")}, expiresAt: 2, wantRequests: 2, wantCause: fault.Expired},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New(tc.given...)
			cluster.PageSize = 1
			cluster.Before = func(fake.Request) error {
				if len(cluster.Requests()) == tc.expiresAt {
					return fault.New(fault.Expired, "too old")
				}
				return nil
			}

			found, err := cluster.Reader().Find(t.Context(), kueue.WorkloadsByOwner.Query(fixture.Namespace, "uid-train"))

			assert.Equal(t, tc.wantCause, fault.CauseOf(err))
			assert.Equal(t, tc.want, names(found))
			assert.Len(t, cluster.Requests(), tc.wantRequests)
		})
	}
}

func TestWhenAListingIsShared(t *testing.T) {
	for _, tc := range []struct {
		name         string
		freshness    handler.Freshness
		refusal      fault.Cause
		later        time.Duration
		newReader    bool
		wantListings int
	}{
		{name: "within a batch", later: 2 * time.Second, wantListings: 1},
		{name: "not once it is old", later: 3 * time.Second, wantListings: 2},
		{name: "never with a later event", freshness: handler.Stale, newReader: true, wantListings: 2},
		{name: "not if it must follow earlier reads", freshness: handler.AfterEarlierReads, wantListings: 2},
		{name: "a small recent one, briefly", freshness: handler.Recent, later: 3 * time.Second, wantListings: 2},
		{name: "a stale one, for a minute", freshness: handler.Stale, later: 59 * time.Second, wantListings: 1},
		{name: "not a failure that may pass", refusal: fault.WebhookDown, wantListings: 2},
		{name: "unless the listing only spares reads", freshness: handler.Stale, refusal: fault.WebhookDown, wantListings: 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := fake.New(fixture.Pod("a-0").Group("a", 1), fixture.Pod("b-0").Group("b", 1))
				if tc.refusal != "" {
					cluster.Before = fake.Refuse(fake.List, "Pod", tc.refusal)
				}
				reader := cluster.Reader()
				for _, group := range []string{"a", "b"} {
					found, err := reader.Find(t.Context(), handler.Query{Index: kueue.PodsByGroup, Namespace: fixture.Namespace, Key: group, Freshness: tc.freshness})
					require.Equal(t, tc.refusal, fault.CauseOf(err))
					assert.Equal(t, err == nil, len(found) == 1)
					time.Sleep(tc.later)
					if tc.newReader {
						reader = cluster.Reader()
					}
				}

				assert.Len(t, cluster.Requests(), tc.wantListings)
			})
		})
	}
}

func TestAnEventListsNoLargeNamespace(t *testing.T) {
	for _, tc := range []struct {
		name         string
		query        handler.Query
		pods         int
		wantRequests int
		wantCause    fault.Cause
	}{
		{"a selector is enough", kueue.PodsByGroup.Query(fixture.Namespace, "g"), 501, 2, ""},
		{"one page", kueue.AllPodsByGroup.Query(fixture.Namespace, "g"), 500, 2, ""},
		{"more", kueue.AllPodsByGroup.Query(fixture.Namespace, "g"), 501, 1, fault.Deferred},
		{"a query for sweeps alone", handler.Query{Index: kueue.PodsByGroup, OnlyInSweeps: true}, 1, 0, fault.Deferred},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New()
			for i := range tc.pods {
				cluster.Put(fixture.Object(fixture.Pod(fmt.Sprint("p", i)).Group("g", tc.pods)))
			}
			var cause fault.Cause
			config, _ := cluster.Config(true, scripted(func(ctx context.Context, r handler.Reader) handler.Plan {
				_, err := r.Find(ctx, tc.query)
				cause = fault.CauseOf(err)
				return handler.Plan{}
			}))
			config.State = new(fake.ConfigMaps).Store(config)

			engine.New(config).HandleObject(t.Context(), "", handler.Updated, fixture.Object(expired("w")))

			assert.Equal(t, tc.wantCause, cause)
			assert.Len(t, cluster.Requests(), tc.wantRequests)
		})
	}
}

func TestManyReadsBecomeOneListing(t *testing.T) {
	const narrow = 16
	for _, tc := range []struct {
		name         string
		read         func(r handler.Reader, i int) error
		refusal      fault.Cause
		wantRequests int
	}{
		{name: "owners' Workloads", wantRequests: narrow + 2, read: func(r handler.Reader, i int) error {
			_, err := r.Find(t.Context(), kueue.WorkloadsByOwner.Query(fixture.Namespace, fmt.Sprint("uid-", i)))
			return err
		}},
		{name: "metadata", wantRequests: narrow + 1, read: jobMetadata(t.Context())},
		{name: "unless listing is forbidden", refusal: fault.Forbidden, wantRequests: 100 + 1, read: jobMetadata(t.Context())},
		{name: "or meets a server error", refusal: fault.ServerError, wantRequests: 100 + 1, read: jobMetadata(t.Context())},
		{name: "but also if it hangs", refusal: fault.WebhookDown, wantRequests: narrow + 1, read: jobMetadata(t.Context())},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New()
			if tc.refusal != "" {
				cluster.Before = fake.Refuse(fake.List, "Job", tc.refusal)
			}
			reader := cluster.Reader()
			var err error
			for i := range 100 {
				err = tc.read(reader, i)
			}

			assert.Equal(t, tc.refusal == fault.WebhookDown, err != nil)
			assert.Len(t, cluster.Requests(), tc.wantRequests)
		})
	}
}

func jobMetadata(ctx context.Context) func(handler.Reader, int) error {
	return func(r handler.Reader, i int) error {
		_, err := handler.Metadata(ctx, r, object.Ref{Kind: object.JobKind, Namespace: fixture.Namespace, Name: fmt.Sprint("j", i)})
		return err
	}
}
