package cluster

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestFind(t *testing.T) {
	job := fixture.Job("train")
	first, second := fixture.Workload("first").For(job), fixture.Workload("second").For(job)
	stranger := fixture.Workload("stranger").For(fixture.Job("other"))
	const labelled, unlabelled = kueue.JobUIDLabel + "=uid-train", "!" + kueue.JobUIDLabel
	for _, tc := range []struct {
		name          string
		answers       []answer
		want          []string
		wantSelectors []string
		wantCause     fault.Cause
	}{
		{name: "the first selector that yields is enough", answers: []answer{list("", first, stranger)}, want: []string{"first"}, wantSelectors: []string{labelled}},
		{name: "else the next is tried", answers: []answer{list("", stranger), list("", second)}, want: []string{"second"}, wantSelectors: []string{labelled, unlabelled}},
		{name: "nothing matches", answers: []answer{list("")}, wantSelectors: []string{labelled, unlabelled}},
		{name: "every page is read", answers: []answer{list("more", first), list("", second)}, want: []string{"first", "second"}, wantSelectors: []string{labelled, labelled}},
		{
			name: "pages of two revisions are not joined", wantSelectors: []string{labelled, labelled}, wantCause: fault.Expired,
			answers: []answer{list("more", first), failure(http.StatusGone, `"metadata":{"continue":"renewed"}`), list("", second)},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newServer(t)
			s.on(workloadsPath, tc.answers...)

			found, err := s.client.View().Find(t.Context(), kueue.WorkloadsByOwner, "team-a", "uid-train")

			assert.Equal(t, tc.wantCause, fault.CauseOf(err))
			assert.Equal(t, tc.want, names(found))
			assert.Equal(t, tc.wantSelectors, s.params(workloadsPath, "labelSelector"))
		})
	}
}

func TestWhenAListingIsShared(t *testing.T) {
	for _, tc := range []struct {
		name         string
		later        time.Duration
		newView      bool
		wantListings int
	}{
		{name: "within one view", later: sharedFor, wantListings: 1},
		{name: "not once it is stale", later: sharedFor + time.Second, wantListings: 2},
		{name: "never with a newer view", newView: true, wantListings: 2},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newServer(t)
			s.on(podsPath, list("", fixture.Pod("a-0").Group("a", 1), fixture.Pod("b-0").Group("b", 1)))
			findAtOnce := func(v view.View, group string) {
				var finders sync.WaitGroup
				for range 8 {
					finders.Go(func() {
						found, err := v.Find(t.Context(), kueue.PodsByGroup, "team-a", group)
						assert.NoError(t, err)
						assert.Equal(t, []string{group + "-0"}, names(found))
					})
				}
				finders.Wait()
			}

			v := s.client.View()
			findAtOnce(v, "a")
			require.Len(t, s.to(podsPath), 1)
			if s.now = s.now.Add(tc.later); tc.newView {
				v = s.client.View()
			}
			findAtOnce(v, "b")

			assert.Len(t, s.to(podsPath), tc.wantListings)
		})
	}
}

func TestAnEventListsNoLargeNamespace(t *testing.T) {
	pod := fixture.Pod("a-0").Group("a", 1)
	peeked := func(metadata string) answer { return ok(`{"metadata":{` + metadata + `}}`) }
	for _, tc := range []struct {
		name       string
		index      *view.Index
		answers    []answer
		wantLimits []string
		wantCause  fault.Cause
	}{
		{"a selector is enough", kueue.PodsByGroup, []answer{list("", pod)}, []string{"500"}, ""},
		{"one pod", kueue.AllPodsByGroup, []answer{peeked(""), list("", pod)}, []string{"1", "500"}, ""},
		{"one page", kueue.AllPodsByGroup, []answer{peeked(`"continue":"c","remainingItemCount":499`), list("", pod)}, []string{"1", "500"}, ""},
		{"more", kueue.AllPodsByGroup, []answer{peeked(`"continue":"c","remainingItemCount":500`)}, []string{"1"}, fault.Deferred},
		{"the server does not say", kueue.AllPodsByGroup, []answer{peeked(`"continue":"c"`)}, []string{"1"}, fault.Deferred},
		{"or refuses", kueue.AllPodsByGroup, []answer{failure(http.StatusForbidden)}, []string{"1"}, fault.Forbidden},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newServer(t)
			s.on(podsPath, tc.answers...)

			found, err := s.client.View().Find(view.Thrifty(t.Context()), tc.index, "team-a", "a")

			assert.Equal(t, tc.wantCause, fault.CauseOf(err))
			assert.Equal(t, tc.wantLimits, s.params(podsPath, "limit"))
			assert.Equal(t, err == nil, len(found) == 1)
		})
	}
}

func TestWhenAFailedListingIsRepeated(t *testing.T) {
	for name, tc := range map[string]struct {
		index        *view.Index
		wantListings int
	}{
		"one that a decision needs":      {kueue.PodsByGroup, 2},
		"not one that only spares reads": {view.Presence(object.PodKind, "", nil), 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			s.on(podsPath, failure(http.StatusTooManyRequests))
			v := s.client.View()
			for range 2 {
				_, err := v.Find(t.Context(), tc.index, "team-a", "a")
				assert.Equal(t, fault.Throttled, fault.CauseOf(err))
				s.now = s.now.Add(time.Millisecond)
			}
			assert.Len(t, s.to(podsPath), tc.wantListings)
		})
	}
}

func TestASharedListingOutlivesWhoeverAskedFirst(t *testing.T) {
	s := newServer(t)
	s.on(podsPath, list("", fixture.Pod("a-0").Group("a", 1)))
	q := query{index: kueue.PodsByGroup, namespace: "team-a", selector: kueue.ManagedPods}
	gone, cancel := context.WithCancel(t.Context())
	cancel()

	var finders sync.WaitGroup
	s.client.queries.Take(q, func() listed {
		for i, ctx := range []context.Context{gone, t.Context()} {
			finders.Go(func() {
				found, err := s.client.View().Find(ctx, kueue.PodsByGroup, "team-a", "a")
				assert.Equal(t, ctx.Err() != nil, fault.Is(err, fault.Interrupted))
				assert.Len(t, found, i)
			})
			require.Eventually(t, func() bool { return s.client.queries.Callers() == i+2 }, time.Minute, time.Millisecond)
		}
		return listed{}
	})
	finders.Wait()
}

func TestManyOwnersShareOneListing(t *testing.T) {
	s := newServer(t)
	s.on(workloadsPath, ok(`{"items":[]}`))
	v := s.client.View()

	for i := range 100 {
		_, err := v.Find(t.Context(), kueue.WorkloadsByOwner, fixture.Namespace, fmt.Sprint("uid-", i))
		require.NoError(t, err)
	}

	assert.Len(t, s.to(workloadsPath), widenAfter+2, "one for each of the first, one for Workloads without the label, and one for all")
}
