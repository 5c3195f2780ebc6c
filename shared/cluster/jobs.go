package cluster

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
)

// overQuota matches a ResourceQuota's refusal, which comes only after every other admission check has passed.
var overQuota = regexp.MustCompile(`^pods "[^"]*" is forbidden: exceeded quota: `)

// CreatePod implements writer.JobStore. A name that is taken is a conflict.
func (c *Client) CreatePod(ctx context.Context, pod *corev1.Pod) error {
	return fault.FromAPI(c.createPod(ctx, pod, c.dryRun))
}

// TryPod implements writer.JobStore.
func (c *Client) TryPod(ctx context.Context, pod *corev1.Pod) error {
	return fault.FromAPI(c.createPod(ctx, pod, true))
}

// createPod returns a refusal in the API server's own words, which may quote the pod.
func (c *Client) createPod(ctx context.Context, pod *corev1.Pod, dryRun bool) error {
	request, err := c.collection(ctx, http.MethodPost, object.PodKind, pod.Namespace)
	if err != nil {
		return err
	}
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	result := do(ctx, request.Param("fieldManager", fieldManager).
		SetHeader("Content-Type", runtime.ContentTypeProtobuf).SetHeader("Accept", runtime.ContentTypeProtobuf).Body(pod))
	err = result.Error()
	if fault.Is(fault.FromAPI(err), fault.Gone) {
		return fault.New(fault.Invalid, "the namespace is gone")
	}
	if err != nil {
		return err
	}
	var answer corev1.Pod
	if err := result.Into(&answer); err != nil {
		return unreadable(err)
	}
	return checkCreated(pod, &answer)
}

// EditPod implements writer.JobStore.
func (c *Client) EditPod(ctx context.Context, pod *object.Pod, edit plan.PodEdit, finalizer string) (*object.Head, error) {
	if edit.Node != "" {
		return &pod.Head, c.bind(ctx, &pod.Head, edit.Node)
	}
	var patch struct {
		Metadata struct {
			pin
			Finalizers  []string           `json:"finalizers,omitzero"`
			Labels      map[string]*string `json:"labels,omitempty"`
			Annotations map[string]*string `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec struct {
			Gates []corev1.PodSchedulingGate `json:"schedulingGates,omitzero"`
		} `json:"spec,omitzero"`
	}
	patch.Metadata.pin, patch.Metadata.Labels, patch.Metadata.Annotations = pinOf(&pod.Head), edit.Labels, edit.Annotations
	if pod.Holds(finalizer) {
		patch.Metadata.Finalizers = pod.FinalizersExcept(finalizer)
	}
	if edit.Ungate != "" {
		patch.Spec.Gates = slices.DeleteFunc(slices.Clone(pod.Spec.Gates), func(gate corev1.PodSchedulingGate) bool { return gate.Name == edit.Ungate })
	}
	body, err := c.write(ctx, http.MethodPatch, &pod.Head, &patch, func(r *rest.Request) {
		r.SetHeader("Content-Type", string(types.MergePatchType)).Param("fieldManager", fieldManager).Param("fieldValidation", "Ignore")
		if edit.Ungate != "" {
			r.SetHeader("Accept", runtime.ContentTypeJSON) // the metadata alone would not show the gate
		}
	})
	if err != nil {
		return nil, err
	}
	var answer object.Pod
	if err := json.Unmarshal(body, &answer, object.JSON); err != nil {
		return nil, unreadable(object.Unquoted(err))
	}
	if err := checkEdited(pod, &answer, edit, finalizer); err != nil {
		return nil, err
	}
	edited := pod.Head
	edited.ResourceVersion = answer.ResourceVersion
	return &edited, nil
}

// tryOnNode asks whether the pod, as it is stored, could be created on the node. A Binding does
// not pass the admission checks for pods, so it would get round a policy against spec.nodeName.
func (c *Client) tryOnNode(ctx context.Context, head *object.Head, node string) error {
	request, err := c.item(ctx, http.MethodGet, head.Ref())
	if err != nil {
		return err
	}
	var stored corev1.Pod
	if err := do(ctx, request.SetHeader("Accept", runtime.ContentTypeProtobuf)).Into(&stored); err != nil {
		return fault.FromAPI(err)
	}
	if stored.UID != head.UID || stored.ResourceVersion != head.ResourceVersion {
		return fault.New(fault.Conflict, "the object changed after it was read")
	}

	trial := &corev1.Pod{Spec: stored.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: stored.Namespace, GenerateName: cmp.Or(stored.GenerateName, stored.Name),
		Labels: stored.Labels, Annotations: stored.Annotations, Finalizers: stored.Finalizers, OwnerReferences: stored.OwnerReferences,
	}}
	trial.Spec.NodeName = node
	err = c.createPod(ctx, trial, true)
	if err != nil && overQuota.MatchString(err.Error()) {
		return nil // the stored pod already has its share of the quota
	}
	return fault.FromAPI(err)
}

func (c *Client) bind(ctx context.Context, head *object.Head, node string) error {
	if err := c.tryOnNode(ctx, head, node); err != nil {
		return err
	}
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: head.Name, UID: head.UID, ResourceVersion: head.ResourceVersion},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	}
	_, err := c.write(ctx, http.MethodPost, head, binding, func(r *rest.Request) {
		r.SubResource("binding").SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON)
	})
	return err
}

// UpdateJobStatus implements writer.JobStore. The status and the annotations change in one write.
func (c *Client) UpdateJobStatus(ctx context.Context, job *batchv1.Job) error {
	head := &object.Head{APIVersion: "batch/v1", Kind: object.JobKind.Kind, Meta: object.Meta{
		Namespace: job.Namespace, Name: job.Name, UID: job.UID, ResourceVersion: job.ResourceVersion,
	}}
	body, err := c.write(ctx, http.MethodPut, head, job, func(r *rest.Request) {
		r.SubResource("status").SetHeader("Content-Type", runtime.ContentTypeJSON).Param("fieldManager", fieldManager).Param("fieldValidation", "Ignore")
	})
	if err != nil {
		return err
	}
	var answer object.Head
	if err := json.Unmarshal(body, &answer, object.JSON); err != nil {
		return unreadable(object.Unquoted(err))
	}
	if answer.Annotations[batch.LedgerAnnotation] != job.Annotations[batch.LedgerAnnotation] {
		return altered("the Job's annotation " + batch.LedgerAnnotation)
	}
	return nil
}
