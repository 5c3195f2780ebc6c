package object

import corev1 "k8s.io/api/core/v1"

// Pod is where a pod stands in its life.
type Pod struct {
	Head
	Spec struct {
		NodeName string `json:"nodeName"`
	} `json:"spec"`
	Status struct {
		Phase      corev1.PodPhase `json:"phase"`
		Conditions Conditions      `json:"conditions"`
	} `json:"status"`
}

// Copy implements Object.
func (p *Pod) Copy() Object { return new(*p) }

// Failed reports whether the pod has ended without success.
func (p *Pod) Failed() bool { return p.Status.Phase == corev1.PodFailed }

// Terminal reports whether the pod has ended. A pod never leaves that state.
func (p *Pod) Terminal() bool { return p.Failed() || p.Status.Phase == corev1.PodSucceeded }

// Bound reports whether the pod was given a node. A deleting pod cannot get one.
func (p *Pod) Bound() bool { return p.Spec.NodeName != "" }

// FromPod reduces a whole pod. It takes over the pod's maps and slices, and prunes its annotations.
func FromPod(whole *corev1.Pod) *Pod {
	p := &Pod{Head: Head{APIVersion: "v1", Kind: PodKind.Kind, Meta: Meta{
		Namespace:       whole.Namespace,
		Name:            whole.Name,
		UID:             whole.UID,
		ResourceVersion: whole.ResourceVersion,
		Generation:      whole.Generation,
		Created:         whole.CreationTimestamp.UTC(),
		Labels:          whole.Labels,
		Annotations:     knownAnnotations(whole.Annotations),
		Owners:          whole.OwnerReferences,
		Finalizers:      whole.Finalizers,
	}}}
	if whole.DeletionTimestamp != nil {
		p.Deleted = whole.DeletionTimestamp.UTC()
	}
	p.Spec.NodeName = whole.Spec.NodeName
	p.Status.Phase = whole.Status.Phase
	for _, c := range whole.Status.Conditions {
		p.Status.Conditions = append(p.Status.Conditions, Condition{
			Type: string(c.Type), Status: string(c.Status), Reason: c.Reason, Since: c.LastTransitionTime.UTC(),
		})
	}
	return p
}
