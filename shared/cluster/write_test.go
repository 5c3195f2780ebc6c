package cluster

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)

var writes = []struct {
	name         string
	op           handler.Op
	method, path string
	body         string
}{{
	name: "Patch", op: handler.Patch{RemoveFinalizer: kueue.WorkloadFinalizer}, method: http.MethodPatch, path: workloadsPath + "/train",
	body: `{"metadata":{"uid":"uid-train","resourceVersion":"1","finalizers":["example.com/archive"]}}`,
}, {
	name: "SetCondition", op: handler.SetCondition{Type: "Finished", Why: handler.Because("Done", "done")}, method: http.MethodPatch, path: workloadsPath + "/train/status",
	body: `{"metadata":{"uid":"uid-train","resourceVersion":"1"},
		"status":{"conditions":[{"type":"Finished","status":"True","reason":"Done","message":"done",
			"observedGeneration":1,"lastTransitionTime":"TIME"}]}}`,
}, {
	name: "Delete", op: handler.Delete{}, method: http.MethodDelete, path: workloadsPath + "/train",
	body: `{"preconditions":{"uid":"uid-train","resourceVersion":"1"},"propagationPolicy":"Background"}`,
}}

func target() *fixture.WorkloadBuilder {
	return fixture.Workload("train").Finalizers(kueue.WorkloadFinalizer, "example.com/archive")
}

func TestAWriteIsPinnedAndSentOnce(t *testing.T) {
	for _, w := range writes {
		for wantCause, reply := range map[fault.Cause]answer{
			"":              ok(`{"metadata":{"resourceVersion":"2"},"status":{"conditions":[{"type":"Finished","status":"True"}]}}`),
			fault.Conflict:  failure(http.StatusConflict),
			fault.Throttled: failure(http.StatusTooManyRequests),
		} {
			t.Run(w.name+"/"+http.StatusText(reply.code), func(t *testing.T) {
				s := newServer(t)
				s.on(w.path, reply)

				_, err := s.client.Apply(t.Context(), fixture.Object(target()), w.op)

				assert.Equal(t, wantCause, fault.CauseOf(err))
				sent := s.to(workloadsPath)
				require.Len(t, sent, 1)
				assert.Equal(t, w.method, sent[0].Method)
				assert.JSONEq(t, w.body, timestamp.ReplaceAllString(sent[0].body, "TIME"))
			})
		}
	}
}

func TestAWriteWithoutAPinIsNeverSent(t *testing.T) {
	for _, w := range writes {
		for lacks, unpinned := range map[string]fixture.Builder{"UID": target().WithUID(""), "resourceVersion": target().Version("")} {
			t.Run(w.name+"/"+lacks, func(t *testing.T) {
				s := newServer(t)

				_, err := s.client.Apply(t.Context(), fixture.Object(unpinned), w.op)

				assert.Equal(t, fault.Invalid, fault.CauseOf(err))
				assert.Empty(t, s.to("/"))
			})
		}
	}
}

func TestAPatchReturnsThePinForTheNextWrite(t *testing.T) {
	s := newServer(t)
	s.on(workloadsPath+"/train", ok(`{"metadata":{"resourceVersion":"2","finalizers":["example.com/archive"]}}`))
	read := fixture.Object(target())

	patched, err := s.client.Apply(t.Context(), read, writes[0].op)

	require.NoError(t, err)
	assert.Equal(t, fixture.Object(target().Version("2").Finalizers("example.com/archive")), patched)
	assert.Equal(t, fixture.Object(target()), read, "what was read is shared, and stays as it was")
}

func TestAWriteThatTheAnswerDoesNotShowIsDenied(t *testing.T) {
	for _, w := range writes[:2] {
		t.Run(w.name, func(t *testing.T) {
			s := newServer(t)
			s.on(w.path, ok(string(fixture.JSON(target().Version("2")))))

			after, err := s.client.Apply(t.Context(), fixture.Object(target()), w.op)

			assert.Equal(t, fault.Denied, fault.CauseOf(err))
			assert.Equal(t, "2", after.Header().ResourceVersion, "something was written")
		})
	}
}

func TestAConditionIsSetBesideTheOthers(t *testing.T) {
	for _, tc := range []struct {
		name     string
		given    *fixture.WorkloadBuilder
		op, path string
	}{
		{"it is new", target().Reserved(), "add", "/status/conditions/-"},
		{"it is there, and false", target().Reserved().Condition("Finished", "False", "No", fixture.Now), "replace", "/status/conditions/1"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			condition := metav1.Condition{Type: "Finished"}

			patchType, patch := conditionPatch(fixture.Object(tc.given).(*object.Workload), condition)

			assert.Equal(t, types.JSONPatchType, patchType)
			assert.Equal(t, []operation{
				{"replace", "/metadata/uid", fixture.UID("train")}, {"replace", "/metadata/resourceVersion", "1"}, {tc.op, tc.path, condition},
			}, patch)
		})
	}
}

func TestAPodThatWasCreatedWronglyIsReturned(t *testing.T) {
	sent := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: "p", Labels: map[string]string{"ours": "x"}}}
	for name, dryRun := range map[string]bool{"stored": false, "not by a dry run": true} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			s.on(podsPath, ok(string(fixture.JSON(fixture.PlainPod("p")))))

			created, err := s.client.Apply(t.Context(), fixture.Object(fixture.Job("j")), handler.CreatePod{Pod: sent, DryRun: dryRun, Keep: handler.Marks{Labels: []string{"ours"}}})

			assert.Equal(t, fault.Denied, fault.CauseOf(err))
			assert.Equal(t, dryRun, created == nil)
		})
	}
}
