package cluster

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

var writes = []struct {
	name         string
	write        func(context.Context, *Client, *object.Head) error
	method, path string
	body         string
}{{
	name: "RemoveFinalizer", method: http.MethodPatch, path: workloadsPath + "/train",
	write: func(ctx context.Context, c *Client, head *object.Head) error {
		_, err := c.RemoveFinalizer(ctx, head, kueue.WorkloadFinalizer)
		return err
	},
	body: `{"metadata":{"uid":"uid-train","resourceVersion":"1","finalizers":["example.com/archive"]}}`,
}, {
	name: "SetCondition", method: http.MethodPatch, path: workloadsPath + "/train/status",
	write: func(ctx context.Context, c *Client, head *object.Head) error {
		_, err := c.SetCondition(ctx, &object.Workload{Head: *head}, metav1.Condition{
			Type: "Finished", Status: "True", Reason: "Done", Message: "done", ObservedGeneration: 1, LastTransitionTime: metav1.NewTime(fixture.Now),
		})
		return err
	},
	body: `{"metadata":{"uid":"uid-train","resourceVersion":"1"},
		"status":{"conditions":[{"type":"Finished","status":"True","reason":"Done","message":"done",
			"observedGeneration":1,"lastTransitionTime":"2026-06-01T12:00:00Z"}]}}`,
}, {
	name: "Delete", method: http.MethodDelete, path: workloadsPath + "/train",
	write: func(ctx context.Context, c *Client, head *object.Head) error { return c.Delete(ctx, head) },
	body:  `{"preconditions":{"uid":"uid-train","resourceVersion":"1"},"propagationPolicy":"Background"}`,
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

				err := w.write(t.Context(), s.client, fixture.Object(target()).Header())

				assert.Equal(t, wantCause, fault.CauseOf(err))
				sent := s.to(workloadsPath)
				require.Len(t, sent, 1)
				assert.Equal(t, w.method, sent[0].Method)
				assert.JSONEq(t, w.body, sent[0].body)
			})
		}
	}
}

func TestAWriteWithoutAPinIsNeverSent(t *testing.T) {
	for _, w := range writes {
		for lacks, unpinned := range map[string]fixture.Builder{"UID": target().WithUID(""), "resourceVersion": target().Version("")} {
			t.Run(w.name+"/"+lacks, func(t *testing.T) {
				s := newServer(t)

				err := w.write(t.Context(), s.client, fixture.Object(unpinned).Header())

				assert.Equal(t, fault.Invalid, fault.CauseOf(err))
				assert.Empty(t, s.to("/"))
			})
		}
	}
}

func TestRemoveFinalizerReturnsThePinForTheNextWrite(t *testing.T) {
	s := newServer(t)
	s.on(workloadsPath+"/train", ok(`{"metadata":{"resourceVersion":"2","finalizers":["example.com/archive"]}}`))
	read := fixture.Object(target()).Header()

	patched, err := s.client.RemoveFinalizer(t.Context(), read, kueue.WorkloadFinalizer)

	require.NoError(t, err)
	assert.Equal(t, fixture.Object(target().Version("2").Finalizers("example.com/archive")).Header(), patched)
	assert.Equal(t, fixture.Object(target()).Header(), read, "what was read is shared, and stays as it was")
}

func TestAWriteThatTheAnswerDoesNotShowIsDenied(t *testing.T) {
	for _, w := range writes[:2] {
		t.Run(w.name, func(t *testing.T) {
			s := newServer(t)
			s.on(w.path, ok(string(fixture.JSON(target().Version("2")))))

			assert.Equal(t, fault.Denied, fault.CauseOf(w.write(t.Context(), s.client, fixture.Object(target()).Header())))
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
