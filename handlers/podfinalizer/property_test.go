package podfinalizer_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/property"
)

func drawMember(t *rapid.T, name string, serving bool) *fixture.PodBuilder {
	pod := member(name)
	switch rapid.SampledFrom([]string{"running", "gated", "succeeded", "failed", "failed"}).Draw(t, "phase") {
	case "gated":
		pod.Gated()
	case "succeeded":
		pod.Succeeded()
	case "failed":
		pod.FailedAt(fixture.Ago(time.Duration(rapid.IntRange(1, 3).Draw(t, "failed")) * time.Hour))
	}
	switch rapid.IntRange(0, 4).Draw(t, "state") {
	case 0:
		pod.Deleting()
	case 1:
		pod.Released()
	case 2:
		pod.Unretriable()
	}
	if serving {
		pod.Serving()
	}
	return pod
}

func TestAnUnfinishedGroupIsNeverHarmed(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		size, serving := rapid.IntRange(1, 3).Draw(t, "size"), rapid.Bool().Draw(t, "serving")
		w := fixture.GroupWorkload("g", int32(size))
		given := objects{w}
		for i := range rapid.IntRange(1, 7).Draw(t, "pods") {
			pod := drawMember(t, fmt.Sprint("p", i), serving)
			if given = append(given, pod); rapid.Bool().Draw(t, "owner") {
				w.OwnedBy(pod)
			}
		}
		cluster := fake.New(given...)
		before := cluster.All(object.PodKind)
		cluster.Settle(t, subject)

		owners := kueue.OwnerPods(fixture.Object(w).(*object.Workload))
		var released, ownersBefore, ownersHeld int
		for _, obj := range before {
			pod := obj.(*object.Pod)
			now := cluster.Peek(pod.Ref())
			held := now != nil && now.Header().Holds(kueue.PodFinalizer)
			if slices.Contains(owners, pod.UID) {
				if ownersBefore++; held || now != nil && kueue.Active(pod) {
					ownersHeld++
				}
			}
			if held || !kueue.Held(pod) {
				continue
			}
			released++
			require.True(t, pod.Terminal() || pod.Deleting() && !pod.Bound(), "%s may still run", pod.Name)
			require.True(t, serving || !kueue.Active(pod), "%s still has a place in the group", pod.Name)
		}
		if !serving {
			require.LessOrEqual(t, released, max(len(before)-size, 0), "more were released than replaced")
		}
		require.True(t, released == 0 || ownersBefore == 0 || ownersHeld > 0, "the Workload lost its last owner")
	})
}
