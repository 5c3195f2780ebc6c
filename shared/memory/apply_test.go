package memory_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/memory"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func workload(finalizers ...string) *fixture.WorkloadBuilder {
	return fixture.Workload("w").Finalizers(finalizers...)
}

func TestAfter(t *testing.T) {
	release := handler.Patch{RemoveFinalizer: "ours"}
	for name, tc := range map[string]struct {
		op           handler.Op
		before, want fixture.Builder
	}{
		"a release leaves other finalizers":    {release, workload("ours", "theirs").Deleting(), workload("theirs").Deleting()},
		"the last release ends a deletion":     {release, workload("ours").Deleting(), nil},
		"a delete removes the object":          {handler.Delete{}, workload(), nil},
		"a delete waits for finalizers":        {handler.Delete{}, workload("theirs"), workload("theirs").DeletedAt(fixture.Now)},
		"a second delete keeps the first time": {handler.Delete{}, workload("theirs").Deleting(), workload("theirs").Deleting()},
		"labels are set and removed": {
			handler.Patch{Labels: map[string]*string{"old": nil, "new": new("b")}},
			workload("ours").Label("old", "a"), workload("ours").Label("new", "b"),
		},
		"a condition replaces its own type alone": {
			handler.SetCondition{Type: "Finished", Why: handler.Why{Reason: "Done"}},
			workload("ours").Condition("Finished", metav1.ConditionFalse, "No", fixture.Ago(time.Hour)).Reserved(),
			workload("ours").Reserved().FinishedAt("Done", fixture.Now),
		},
	} {
		t.Run(name, func(t *testing.T) {
			target := fixture.Object(tc.before)
			var want object.Object
			if tc.want != nil {
				want = fixture.Object(tc.want)
			}
			assert.Equal(t, want, memory.After(target, tc.op, fixture.Now))
			assert.Equal(t, fixture.Object(tc.before), target, "the target is shared, and must not change")
		})
	}
}

func TestAnOverlayShowsItsOperationsOnAnyState(t *testing.T) {
	overlay := &memory.Overlay{Now: func() time.Time { return fixture.Now }}
	read := fixture.Object(workload("ours"))
	_, err := overlay.Apply(t.Context(), read, handler.Patch{RemoveFinalizer: "ours"})
	require.NoError(t, err)

	assert.Equal(t, []string{"theirs"}, overlay.Over(fixture.Object(workload("ours", "theirs"))).Header().Finalizers)
	assert.Nil(t, overlay.Over(fixture.Object(workload("ours").Deleting())))
	overlay.Forget(read.Header().Ref())
	assert.Same(t, read, overlay.Over(read))
}
