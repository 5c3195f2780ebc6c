package object_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestDecode(t *testing.T) {
	pod := object.Ref{Kind: object.PodKind, Namespace: "a", Name: "p"}
	for name, tc := range map[string]struct{ data, wantErr string }{
		"a whole object":           {data: `{"apiVersion":"v1","kind":"Pod","metadata":{"namespace":"a","name":"p"}}`},
		"an item of a typed list":  {data: `{"metadata":{"namespace":"a","name":"p","creationTimestamp":null}}`},
		"a repeated name":          {data: `{"metadata":{"namespace":"a","name":"q","name":"p"}}`},
		"another kind":             {`{"apiVersion":"batch/v1","kind":"Job"}`, `found a "Job.batch" where a "Pod" was announced`},
		"another kind, no version": {`{"kind":"Job"}`, `found a "Job" where a "Pod" was announced`},
		"no object":                {`"SECRET"`, "expected a JSON object"},
		"a wrong type":             {`{"spec":"SECRET"}`, `field "/spec" has a value of the wrong type or form`},
		"a wrong time":             {`{"metadata":{"creationTimestamp":"SECRET"}}`, `field "/metadata/creationTimestamp" is not an RFC 3339 time, such as 2026-06-01T12:00:00Z`},
		"a value read as a name":   {`{"SECRET"}`, "the JSON is malformed at byte 30"},
		"a cut":                    {`{"spec":{"a":"SECRET`, "the JSON is cut short: unexpected EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			obj, err := object.Decode(object.PodKind, []byte(strings.ReplaceAll(tc.data, "SECRET", fixture.Secret+"-again")))
			if tc.wantErr != "" {
				require.EqualError(t, err, tc.wantErr)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, pod, obj.(*object.Pod).Ref())
		})
	}
}

func TestDecodeItemReadsAStream(t *testing.T) {
	a, b := fixture.Workload("a"), fixture.Workload("b").Finished("Failed")
	in := jsontext.NewDecoder(bytes.NewReader(append(fixture.JSON(a), fixture.JSON(b)...)))
	for _, want := range fixture.Objects(a, b) {
		got, err := object.DecodeItem(object.WorkloadKind, in)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestDecodeSkipsTheStatusOfAnUnknownKind(t *testing.T) {
	obj, err := object.Decode(schema.GroupKind{Group: "example.com", Kind: "Run"}, []byte(`{"metadata":{"name":"r"},"status":{"phase":3}}`))
	require.NoError(t, err)
	assert.Equal(t, "r", obj.Header().Name)
}

func TestBothWaysOfReadingAPodAgreeAndKeepNoSecret(t *testing.T) {
	b := fixture.Pod("p").Group("g", 2).Failed().Deleting().ControlledBy(fixture.Job("j")).
		Annotate("epilog.dev/a", "1").Annotate("batch.kubernetes.io/b", "2").
		Annotate("kubectl.kubernetes.io/last-applied-configuration", fixture.Secret)
	decoded := fixture.Object(b)
	assert.Equal(t, decoded, object.FromPod(b.Pod))
	assert.Len(t, decoded.Header().Annotations, 4)
	assert.NotContains(t, fmt.Sprintf("%+v", decoded), fixture.Secret)
}

func TestIdentify(t *testing.T) {
	want := object.Identity{Ref: object.Ref{Kind: object.JobKind, Namespace: "a", Name: "j"}, APIVersion: "batch/v1", UID: "u", ResourceVersion: "7"}
	const address = `"namespace":"a","name":"j","uid":"u","resourceVersion":"7"`
	for name, members := range map[string]string{
		"a reference":   address,
		"an object":     `"metadata":{` + address + `}`,
		"metadata wins": `"name":"other","metadata":{` + address + `}`,
	} {
		got, err := object.Identify([]byte(`{"apiVersion":"batch/v1","kind":"Job",` + members + `}`))
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestStubsAndCopiesHaveTheKindsType(t *testing.T) {
	for kind, want := range map[schema.GroupKind]object.Object{object.PodKind: &object.Pod{}, object.WorkloadKind: &object.Workload{}, object.JobKind: &object.Job{}, object.NamespaceKind: &object.Other{}} {
		ref := object.Ref{Kind: kind, Namespace: "a", Name: "x"}
		stub := object.Stub(ref)
		copied := stub.Copy()
		copied.Header().Name = "y"
		assert.IsType(t, want, copied)
		assert.Equal(t, ref, stub.Header().Ref())
	}
}
