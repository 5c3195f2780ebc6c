package memory_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/memory"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/property"
)

func TestPutKeepsTheLaterState(t *testing.T) {
	for versions, want := range map[[2]string]string{{"9", "10"}: "10", {"10", "9"}: "10", {"10", ""}: ""} {
		objects := fixture.Objects(fixture.Pod("p").Version(versions[0]), fixture.Pod("p").Version(versions[1]))
		got, err := memory.New(objects...).Get(t.Context(), objects[0].Header().Ref())
		require.NoError(t, err)
		assert.Equal(t, want, got.Header().ResourceVersion, versions)
	}
}

func TestAbsenceProvesNothing(t *testing.T) {
	pod := fixture.Object(fixture.Pod("p").Group("g", 1))
	saved := memory.New(pod)
	saved.Remove(pod.Header().Ref())

	_, err := saved.Get(t.Context(), pod.Header().Ref())
	assert.Equal(t, fault.NotSaved, fault.CauseOf(err))
	_, err = saved.Find(t.Context(), kueue.WorkloadsByOwner.Query(fixture.Namespace, "u"))
	assert.Equal(t, fault.NotSaved, fault.CauseOf(err))
	found, err := saved.Find(t.Context(), kueue.PodsByGroup.Query(fixture.Namespace, "g"))
	require.NoError(t, err, "pods were saved, though none is left")
	assert.Empty(t, found)
}

func TestListIsOrdered(t *testing.T) {
	pods := fixture.Objects(fixture.Pod("y").In("a"), fixture.Pod("z").In("a"), fixture.Pod("x").In("b"))
	saved := memory.New(pods[2], pods[1], pods[0], fixture.Object(fixture.Job("j").In("a")))
	for namespace, want := range map[string][]object.Object{"": pods, "a": pods[:2], "c": {}} {
		page, err := saved.List(t.Context(), object.ListOptions{Kind: object.PodKind, Namespace: namespace})
		require.NoError(t, err)
		assert.Equal(t, object.Page{Objects: want}, page, namespace)
	}
}

func TestTheIndexAgreesWithAScan(t *testing.T) {
	ctx := t.Context()
	property.Check(t, func(t *rapid.T) {
		pick := func(t *rapid.T, from ...string) string { return rapid.SampledFrom(from).Draw(t, "pick") }
		pod := func(t *rapid.T) object.Object {
			return fixture.Object(fixture.Pod(pick(t, "p", "q", "r")).In(pick(t, "a", "b")).Group(pick(t, "", "g", "h"), 1).Version(pick(t, "1", "2")))
		}
		saved := memory.New(pod(t), fixture.Object(fixture.Job("p").In("a").Label(kueue.GroupNameKey, "g")))
		t.Repeat(map[string]func(*rapid.T){
			"put":    func(t *rapid.T) { saved.Put(pod(t)) },
			"remove": func(t *rapid.T) { saved.Remove(pod(t).Header().Ref()) },
			"find": func(t *rapid.T) {
				namespace, group := pick(t, "a", "b"), pick(t, "g", "h")
				page, err := saved.List(ctx, object.ListOptions{Kind: object.PodKind, Namespace: namespace})
				require.NoError(t, err)
				want := slices.DeleteFunc(page.Objects, func(obj object.Object) bool { return kueue.Group(obj.(*object.Pod)) != group })
				found, err := saved.Find(ctx, kueue.PodsByGroup.Query(namespace, group))
				require.NoError(t, err)
				require.True(t, slices.Equal(want, found), "want %v, found %v", want, found)
			},
		})
	})
}

func TestAnOwnerWithoutANamespaceIsFound(t *testing.T) {
	role := fixture.Object(fixture.Other("rbac.authorization.k8s.io/v1", "ClusterRole", "r").In(""))
	ref := role.Header().Ref()
	ref.Namespace = fixture.Namespace

	got, err := memory.New(role).Get(t.Context(), ref)

	require.NoError(t, err)
	assert.Same(t, role, got)
}

func TestAnIndexMayFileAnObjectUnderSeveralKeys(t *testing.T) {
	byFinalizer := &handler.Index{Kind: object.PodKind, Keys: func(obj object.Object) []string { return obj.Header().Finalizers }}
	pod := fixture.Object(fixture.Pod("p").Finalizers("a", "b", "a", ""))
	saved := memory.New(pod)
	count := func(key string) int {
		found, err := saved.Find(t.Context(), byFinalizer.Query(fixture.Namespace, key))
		require.NoError(t, err)
		return len(found)
	}

	assert.Equal(t, []int{1, 1, 0}, []int{count("a"), count("b"), count("")})
	saved.Remove(pod.Header().Ref())
	assert.Equal(t, []int{0, 0}, []int{count("a"), count("b")})
}

func TestOnlyWhatASelectorMatchesIsFound(t *testing.T) {
	saved := memory.New(fixture.Objects(fixture.Pod("a").Group("g", 2), fixture.Pod("b").Group("g", 2).Without(kueue.ManagedLabel))...)
	for index, want := range map[*handler.Index]int{kueue.PodsByGroup: 1, kueue.AllPodsByGroup: 2} {
		found, err := saved.Find(t.Context(), index.Query(fixture.Namespace, "g"))
		require.NoError(t, err)
		assert.Len(t, found, want)
	}
}
