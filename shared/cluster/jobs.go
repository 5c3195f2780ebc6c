package cluster

import (
	"context"
	"net/http"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
)

// CreatePod implements writer.JobStore. A name that is taken is a conflict.
func (c *Client) CreatePod(ctx context.Context, pod *corev1.Pod) error {
	request, err := c.collection(ctx, http.MethodPost, object.PodKind, pod.Namespace)
	if err != nil {
		return err
	}
	if c.dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	_, err = send(ctx, request.Param("fieldManager", fieldManager).
		SetHeader("Content-Type", runtime.ContentTypeProtobuf).SetHeader("Accept", runtime.ContentTypeProtobuf).Body(pod))
	if fault.Is(err, fault.Gone) {
		return fault.New(fault.Invalid, "the namespace is gone")
	}
	return err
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
	})
	if err != nil {
		return nil, err
	}
	return revised(&pod.Head, body)
}

func (c *Client) bind(ctx context.Context, head *object.Head, node string) error {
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
	_, err := c.write(ctx, http.MethodPut, head, job, func(r *rest.Request) {
		r.SubResource("status").SetHeader("Content-Type", runtime.ContentTypeJSON).Param("fieldManager", fieldManager).Param("fieldValidation", "Ignore")
	})
	return err
}
