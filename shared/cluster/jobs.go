package cluster

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// overQuota matches a ResourceQuota's refusal, which comes only after every other admission check has passed.
var overQuota = regexp.MustCompile(`^pods "[^"]*" is forbidden: exceeded quota: `)

// createPod returns the pod if it was stored. A refusal is in the API server's own words, which may quote the pod.
func (c *Client) createPod(ctx context.Context, op handler.CreatePod) (stored object.Object, err error) {
	pod, dryRun := op.Pod, op.DryRun || c.dryRun
	request, err := c.collection(ctx, http.MethodPost, object.PodKind, pod.Namespace)
	if err != nil {
		return nil, err
	}
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	result := do(ctx, request.Param("fieldManager", fieldManager).
		SetHeader("Content-Type", runtime.ContentTypeProtobuf).SetHeader("Accept", runtime.ContentTypeProtobuf).Body(pod))
	err = result.Error()
	if fault.Is(fault.FromAPI(err), fault.Gone) {
		return nil, fault.New(fault.Invalid, "the namespace is gone")
	}
	if err != nil {
		return nil, err
	}
	var answer corev1.Pod
	if err := result.Into(&answer); err != nil {
		return nil, unreadable(err)
	}
	err = checkCreated(op.Keep, pod, &answer)
	if dryRun {
		return nil, err
	}
	return object.FromPod(&answer), err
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
	_, err = c.createPod(ctx, handler.CreatePod{Pod: trial, DryRun: true})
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

func (c *Client) updateJobStatus(ctx context.Context, target object.Object, job *batchv1.Job) (object.Object, error) {
	head := target.Header()
	job = new(*job)
	job.UID, job.ResourceVersion = head.UID, head.ResourceVersion
	body, err := c.write(ctx, http.MethodPut, head, job, func(r *rest.Request) {
		r.SubResource("status").SetHeader("Content-Type", runtime.ContentTypeJSON).Param("fieldManager", fieldManager).Param("fieldValidation", "Ignore")
	})
	if err != nil {
		return nil, err
	}
	var answer object.Head
	if err := json.Unmarshal(body, &answer, object.JSON); err != nil {
		return nil, unreadable(object.Unquoted(err))
	}
	after := target.Copy()
	after.Header().ResourceVersion = answer.ResourceVersion
	for key, value := range job.Annotations {
		if strings.HasPrefix(key, object.OwnPrefix) && answer.Annotations[key] != value {
			return after, overridden("the Job's annotation " + key)
		}
	}
	return after, nil
}
