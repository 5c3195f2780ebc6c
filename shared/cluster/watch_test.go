package cluster

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestWatch(t *testing.T) {
	change := func(what, obj string) string { return fmt.Sprintf(`{"type":%q,"object":%s}`+"\n", what, obj) }
	pod := func(version string) string { return string(fixture.JSON(fixture.Pod("train").Version(version))) }
	added := change("ADDED", pod("11"))
	tooLarge := failure(http.StatusGatewayTimeout, `"details":{"causes":[{"reason":"ResourceVersionTooLarge"}]}`)
	for _, tc := range []struct {
		name         string
		answer       answer
		want         []string
		wantRevision string
		wantCause    fault.Cause
	}{
		{name: "nothing happens", answer: ok(""), wantRevision: "10"},
		{
			name: "a pod's life", answer: ok(added + change("MODIFIED", pod("12")) + change("DELETED", pod("13"))),
			want: []string{"ADDED " + pod("11"), "MODIFIED " + pod("12"), "DELETED " + pod("13")}, wantRevision: "13",
		},
		{name: "a bookmark only moves the feed", answer: ok(change("BOOKMARK", `{"kind":"Pod","apiVersion":"v1","metadata":{"resourceVersion":"20"}}`)), wantRevision: "20"},
		{name: "the stream breaks within a change", answer: ok(added + added[:len(added)-10]), want: []string{"ADDED " + pod("11")}, wantRevision: "11", wantCause: fault.Unreachable},
		{name: "the revision has expired", answer: ok(change("ERROR", failure(http.StatusGone).body)), wantRevision: "10", wantCause: fault.Expired},
		{name: "the cluster is behind the revision", answer: ok(change("ERROR", tooLarge.body)), wantRevision: "10", wantCause: fault.Expired},
		{name: "it says so before the stream begins", answer: tooLarge, wantRevision: "10", wantCause: fault.Expired},
		{name: "watching is forbidden", answer: failure(http.StatusForbidden), wantRevision: "10", wantCause: fault.Forbidden},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newServer(t)
			s.on(podsPath, tc.answer)
			feed := &Feed{Kind: object.PodKind, Namespace: "team-a", Selector: "app=train", Revision: "10"}

			var got []string
			err := s.client.Watch(t.Context(), feed, func(n Notification) {
				assert.Equal(t, object.Ref{Kind: object.PodKind, Namespace: "team-a", Name: "train"}, n.Ref)
				got = append(got, fmt.Sprintf("%s %s", n.Type, n.Object))
			})

			assert.Equal(t, tc.wantCause, fault.CauseOf(err))
			assert.Equal(t, tc.want, got)
			assert.Equal(t, tc.wantRevision, feed.Revision)
			assert.Equal(t, []string{"10"}, s.params(podsPath, "resourceVersion"))
			assert.Equal(t, []string{"app=train"}, s.params(podsPath, "labelSelector"))
		})
	}
}

func TestSkipToNowReadsAtMostOneObject(t *testing.T) {
	s := newServer(t)
	s.on(podsPath, ok(`{"kind":"PartialObjectMetadataList","apiVersion":"meta.k8s.io/v1","metadata":{"resourceVersion":"40"}}`))
	feed := &Feed{Kind: object.PodKind, Namespace: "team-a"}

	require.NoError(t, s.client.SkipToNow(t.Context(), feed))

	assert.Equal(t, "40", feed.Revision)
	assert.Equal(t, []string{"1"}, s.params(podsPath, "limit"))
}
