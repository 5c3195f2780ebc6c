package cluster

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
)

// fieldManager is not Kueue's, so a condition that epilog sets survives Kueue's applies.
const fieldManager = "epilog"

// pin makes the API server refuse a write unless the object is exactly as it was read.
type pin struct {
	UID             types.UID `json:"uid"`
	ResourceVersion string    `json:"resourceVersion"`
}

func pinOf(head *object.Head) pin { return pin{UID: head.UID, ResourceVersion: head.ResourceVersion} }

// DryRun returns a client whose writes pass through admission and change nothing.
func (c *Client) DryRun() *Client {
	return &Client{rest: c.rest, host: c.host, now: c.now, dryRun: true}
}

// RemoveFinalizer removes one finalizer and returns the object's new header.
func (c *Client) RemoveFinalizer(ctx context.Context, head *object.Head, finalizer string) (*object.Head, error) {
	return c.removeFinalizer(ctx, head, finalizer, false)
}

// PrepareDeletion is RemoveFinalizer for an object that is deleted next. If nothing else holds
// it, its managedFields go too, which saves the API server a third of the two requests' work.
func (c *Client) PrepareDeletion(ctx context.Context, head *object.Head, finalizer string) (*object.Head, error) {
	return c.removeFinalizer(ctx, head, finalizer, len(head.FinalizersExcept(finalizer)) == 0)
}

func (c *Client) removeFinalizer(ctx context.Context, head *object.Head, finalizer string, forgetManagers bool) (*object.Head, error) {
	var patch struct {
		Metadata struct {
			pin
			Finalizers    []string   `json:"finalizers"`
			ManagedFields []struct{} `json:"managedFields,omitzero"`
		} `json:"metadata"`
	}
	patch.Metadata.pin = pinOf(head)
	patch.Metadata.Finalizers = head.FinalizersExcept(finalizer)
	if forgetManagers {
		patch.Metadata.ManagedFields = []struct{}{{}} // an empty list would mean "no change"
	}

	body, err := c.write(ctx, http.MethodPatch, head, &patch, func(r *rest.Request) {
		r.SetHeader("Content-Type", string(types.MergePatchType)).Param("fieldManager", fieldManager).Param("fieldValidation", "Ignore")
	})
	if err != nil {
		return nil, err
	}
	patched, err := revised(head, body)
	if err == nil && patched.Holds(finalizer) {
		err = fault.New(fault.Denied, "the API server accepted the patch and %s is still there; a mutating webhook or policy puts it back", finalizer)
	}
	return patched, err
}

// revised returns the header with the resourceVersion and finalizers in the API server's answer.
func revised(head *object.Head, body []byte) (*object.Head, error) {
	var answer object.Head
	if err := json.Unmarshal(body, &answer, object.JSON); err != nil {
		return nil, unreadable(object.Unquoted(err))
	}
	next := *head
	next.ResourceVersion, next.Finalizers = answer.ResourceVersion, answer.Finalizers
	return &next, nil
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// SetCondition sets one status condition and leaves the rest of the status to its owners. It
// is no server-side apply, which converts to every version in managedFields and so needs Kueue to be up.
func (c *Client) SetCondition(ctx context.Context, w *object.Workload, condition metav1.Condition) (*object.Head, error) {
	patchType, patch := conditionPatch(w, condition)
	body, err := c.write(ctx, http.MethodPatch, &w.Head, patch, func(r *rest.Request) {
		r.SubResource("status").SetHeader("Content-Type", string(patchType)).SetHeader("Accept", runtime.ContentTypeJSON).
			Param("fieldManager", fieldManager).Param("fieldValidation", "Ignore")
	})
	if err != nil {
		return nil, err
	}
	var answer object.Workload
	if err := json.Unmarshal(body, &answer, object.JSON); err != nil {
		return nil, unreadable(object.Unquoted(err))
	}
	next := w.Head
	next.ResourceVersion = answer.ResourceVersion
	if !answer.Status.Conditions.Is(condition.Type) {
		return &next, fault.New(fault.Denied, "the API server accepted the patch and %s is not set; a mutating webhook or policy takes it out", condition.Type)
	}
	return &next, nil
}

// conditionPatch touches no other condition, because their messages were not kept when they were read.
func conditionPatch(w *object.Workload, condition metav1.Condition) (types.PatchType, any) {
	if len(w.Status.Conditions) == 0 {
		var merge struct {
			Metadata pin `json:"metadata"`
			Status   struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		merge.Metadata, merge.Status.Conditions = pinOf(&w.Head), []metav1.Condition{condition}
		return types.MergePatchType, &merge
	}
	set := operation{"add", "/status/conditions/-", condition}
	if i := slices.IndexFunc(w.Status.Conditions, func(c object.Condition) bool { return c.Type == condition.Type }); i >= 0 {
		set = operation{"replace", "/status/conditions/" + strconv.Itoa(i), condition}
	}
	// Setting the pin makes a stale write a conflict. Testing it would make it merely invalid.
	return types.JSONPatchType, []operation{{"replace", "/metadata/uid", w.UID}, {"replace", "/metadata/resourceVersion", w.ResourceVersion}, set}
}

// Delete deletes the object, and leaves its dependents to the garbage collector.
func (c *Client) Delete(ctx context.Context, head *object.Head) error {
	options := struct {
		Preconditions     pin                        `json:"preconditions"`
		PropagationPolicy metav1.DeletionPropagation `json:"propagationPolicy"`
		DryRun            []string                   `json:"dryRun,omitempty"`
	}{Preconditions: pinOf(head), PropagationPolicy: metav1.DeletePropagationBackground}
	if c.dryRun {
		options.DryRun = []string{metav1.DryRunAll} // a delete that has a body ignores its query
	}

	_, err := c.write(ctx, http.MethodDelete, head, &options, func(r *rest.Request) {
		r.SetHeader("Content-Type", runtime.ContentTypeJSON)
	})
	return err
}

func (c *Client) write(ctx context.Context, verb string, head *object.Head, payload any, shape func(*rest.Request)) ([]byte, error) {
	if head.UID == "" || head.ResourceVersion == "" {
		// The API server would take an empty pin for no pin at all.
		return nil, fault.New(fault.Invalid, "%s has no UID or resourceVersion to guard a write with", head.Ref())
	}
	request, err := c.item(ctx, verb, head.Ref())
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(payload, object.JSON, jsonv1.OmitEmptyWithLegacySemantics(true))
	if err != nil {
		return nil, fault.New(fault.Invalid, "cannot encode the request: %v", err)
	}
	if c.dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	shape(request.SetHeader("Accept", acceptMetadata).Body(body))
	answer, err := send(ctx, request)
	return answer, c.noting(head.GroupKind(), err)
}
