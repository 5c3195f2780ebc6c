package object_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestMeta(t *testing.T) {
	job := fixture.Job("j")
	head := fixture.Object(fixture.Pod("p").Finalizers("a", "b", "c").OwnedBy(fixture.Pod("peer")).ControlledBy(job).
		Label("epilog.dev/both", "label").Annotate("epilog.dev/both", "annotation").
		Label("epilog.dev/blank", "label").Annotate("epilog.dev/blank", "")).Header()

	assert.Equal(t, []string{"a", "c"}, head.FinalizersExcept("b"))
	assert.True(t, head.Holds("b"), "the object itself is not changed")
	assert.False(t, head.Holds("d"))
	assert.False(t, head.Deleting())
	assert.Equal(t, fixture.Object(job).Header().Ref(), head.OwnerRef(*head.Controller()))
	assert.Nil(t, fixture.Object(fixture.Pod("p").OwnedBy(job)).Header().Controller())
	assert.Equal(t, "annotation", head.AnnotationOrLabel("epilog.dev/both"))
	assert.Equal(t, "label", head.AnnotationOrLabel("epilog.dev/blank"))
}

func TestOlderThan(t *testing.T) {
	for versions, want := range map[[2]string]bool{{"9", "10"}: true, {"10", "9"}: false, {"9", "9"}: false, {"", "9"}: false, {"9", "x"}: false} {
		assert.Equal(t, want, (&object.Meta{ResourceVersion: versions[0]}).OlderThan(&object.Meta{ResourceVersion: versions[1]}), versions)
	}
}

func TestEnded(t *testing.T) {
	const failed = `{"conditions":[{"type":"Failed","status":"True"}]}`
	for _, tc := range []struct {
		apiVersion, kind, status string
		want                     bool
	}{
		{"v1", "Pod", `{"phase":"Succeeded"}`, true},
		{"v1", "Pod", `{"phase":"Failed"}`, true},
		{"v1", "Pod", `{"phase":"Unknown"}`, false},
		{"batch/v1", "Job", failed, true},
		{"batch/v1", "Job", `{"conditions":[{"type":"Complete","status":"False"},{"type":"FailureTarget","status":"True"}]}`, false},
		{"jobset.x-k8s.io/v1alpha2", "JobSet", `{"conditions":[{"type":"Completed","status":"True"}]}`, true},
		{"ray.io/v1", "RayJob", `{"jobDeploymentStatus":"Complete"}`, true},
		{"ray.io/v1", "RayCluster", `{}`, false},
		{"workload.codeflare.dev/v1beta2", "AppWrapper", `{"phase":"Failed"}`, true},
		{"example.com/v1", "Run", failed, false},
		{"kueue.x-k8s.io/v1beta1", "Workload", failed, false},
	} {
		obj, err := object.Decode(object.KindOf(tc.apiVersion, tc.kind), []byte(`{"status":`+tc.status+`}`))
		require.NoError(t, err)
		assert.Equal(t, tc.want, object.Ended(obj), tc)
	}
}

func TestWorkloadStates(t *testing.T) {
	type states struct{ finished, reserved, evicted, deactivated bool }
	for want, b := range map[states]*fixture.WorkloadBuilder{
		{}:                  fixture.Workload("w").Unreserved().Condition("Finished", metav1.ConditionFalse, "No", fixture.Now),
		{finished: true}:    fixture.Workload("w").Finished("Failed"),
		{reserved: true}:    fixture.Workload("w").Reserved(),
		{evicted: true}:     fixture.Workload("w").Evicted(),
		{deactivated: true}: fixture.Workload("w").Deactivated(),
	} {
		w := fixture.Object(b).(*object.Workload)
		assert.Equal(t, want, states{w.Finished(), w.Reserved(), w.Evicted(), w.Deactivated()})
	}
}

func TestRefs(t *testing.T) {
	for _, tc := range []struct {
		namespace, name, text string
		valid                 bool
	}{
		{"a", "p", "Pod a/p", true},
		{"", "p", "Pod p", true},
		{"a", "", "Pod a/", false},
		{"a", "..", "Pod a/..", false},
		{"a", "p/exec", "Pod a/p/exec", false},
		{"%2e", "p", "Pod %2e/p", false},
	} {
		ref := object.Ref{Kind: object.PodKind, Namespace: tc.namespace, Name: tc.name}
		assert.Equal(t, tc.text, ref.String())
		assert.Equal(t, tc.valid, ref.Validate() == nil, tc.text)
	}
}

func TestScopes(t *testing.T) {
	for text, tc := range map[string]struct {
		scope object.Scope
		parts []string
		hasB  bool
	}{
		"all namespaces":  {object.Scope{All: true}, []string{""}, true},
		"namespace a":     {object.Scope{Namespaces: []string{"a"}}, []string{"a"}, false},
		"namespaces a, b": {object.Scope{Namespaces: []string{"a", "b"}}, []string{"a", "b"}, true},
	} {
		assert.Equal(t, text, tc.scope.String())
		assert.Equal(t, tc.parts, tc.scope.Parts(), text)
		assert.Equal(t, tc.hasB, tc.scope.Contains("b"), text)
	}
	assert.False(t, object.Scope{}.Contains(""))
}
