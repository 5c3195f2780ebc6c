package fault_test

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// refusal ends its message with a secret, as one that quotes a pod spec would.
func refusal(code int32, message string, fields ...string) error {
	status := metav1.Status{Code: code, Message: message + " " + fixture.Secret, Details: &metav1.StatusDetails{Name: "p"}}
	for _, field := range fields {
		status.Details.Causes = append(status.Details.Causes, metav1.StatusCause{Field: field, Message: fixture.Secret})
	}
	return &apierrors.StatusError{ErrStatus: status}
}

func TestFromAPI(t *testing.T) {
	pods := schema.GroupResource{Resource: "pods"}
	for name, tc := range map[string]struct {
		err   error
		cause fault.Cause
		says  string
	}{
		"the object is gone":  {apierrors.NewNotFound(pods, "p"), fault.Gone, "is gone"},
		"a proxy's 404":       {apierrors.NewGenericServerResponse(404, "get", pods, "p", "", 0, true), fault.NotServed, "does not serve"},
		"a 404 about nothing": {apierrors.NewNotFound(pods, ""), fault.NotServed, "does not serve"},
		"a webhook's 404":     {refusal(404, `admission webhook "v.example" denied the request:`), fault.Denied, "webhook v.example denied the request (404)"},
		"a webhook's field":   {refusal(403, `admission webhook "v.example" denied the request: spec.podSets[0]: Invalid value:`), fault.Denied, "(403, at spec.podSets[0])"},
		"a policy":            {refusal(422, `pods "p" is forbidden: ValidatingAdmissionPolicy 'keep' denied request:`), fault.Denied, "ValidatingAdmissionPolicy keep"},
		"a dead webhook":      {refusal(500, `Internal error occurred: failed calling webhook "mpod.kb.io":`), fault.WebhookDown, "webhook mpod.kb.io"},
		"a dead conversion":   {refusal(500, "conversion webhook for kueue.x-k8s.io/v1beta1, Kind=Workload failed:"), fault.WebhookDown, "v1beta1 Workload"},
		"a conflict":          {refusal(409, ""), fault.Conflict, "changed"},
		"a recreated object":  {refusal(422, "", "metadata.uid"), fault.Conflict, "changed"},
		"an old token":        {refusal(410, ""), fault.Expired, "revision"},
		"bad credentials":     {refusal(401, ""), fault.Unauthorized, "log in again"},
		"a missing right":     {refusal(403, `pods "p" is forbidden: User "u" cannot patch resource "pods" in API group "" in the namespace "a"`), fault.Forbidden, `cannot patch resource "pods"`},
		"another 403":         {refusal(403, ""), fault.Forbidden, "(403)"},
		"throttling":          {refusal(429, ""), fault.Throttled, "429"},
		"a time-out":          {refusal(504, ""), fault.ServerError, "504 Gateway Timeout"},
		"many bad fields":     {refusal(422, "", "a", "a", "b", "c", "d"), fault.Invalid, "(422, at a, b, c)"},
		"no answer":           {&url.Error{Op: "Get", URL: fixture.Secret, Err: io.EOF}, fault.Unreachable, "did not answer (EOF)"},
		"a stop":              {&url.Error{Err: context.Canceled}, fault.Interrupted, "stopped"},
		"already classified":  {fmt.Errorf("read: %w", fault.New(fault.NotSaved, "absent")), fault.NotSaved, "absent"},
	} {
		t.Run(name, func(t *testing.T) {
			err := fault.FromAPI(tc.err)
			assert.Equal(t, tc.cause, fault.CauseOf(err))
			assert.ErrorContains(t, err, tc.says)
			assert.NotContains(t, err.Error(), fixture.Secret)
		})
	}
	assert.NoError(t, fault.FromAPI(nil))
	assert.Equal(t, 7*time.Second, fault.Of(fault.FromAPI(apierrors.NewTooManyRequests("", 7))).RetryAfter)
}

func TestCauses(t *testing.T) {
	type class struct{ failure, transient bool }
	for want, causes := range map[class][]fault.Cause{
		{}:            {"", fault.Gone, fault.NotServed, fault.NotSaved},
		{true, false}: {fault.Forbidden, fault.Denied, fault.Invalid},
		{true, true}:  {fault.Conflict, fault.Expired, fault.Throttled, fault.WebhookDown, fault.Unreachable, fault.Unauthorized, fault.ServerError, fault.Interrupted},
	} {
		for _, cause := range causes {
			assert.Equal(t, want, class{cause.Failure(), cause.Transient()}, cause)
		}
	}
}

func TestOf(t *testing.T) {
	assert.Nil(t, fault.Of(nil))
	assert.False(t, fault.Is(nil, fault.Gone))
	assert.True(t, fault.Is(fmt.Errorf("read: %w", fault.New(fault.Gone, "gone")), fault.Gone))
	assert.Equal(t, fault.New(fault.ServerError, "EOF"), fault.Of(io.EOF))
}
