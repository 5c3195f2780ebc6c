package kueue

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// PodsByGroup finds a group's members among the pods that Kueue tracks. A
// member may name its group by annotation, so no narrower selector is complete.
var PodsByGroup = &handler.Index{
	Kind:      object.PodKind,
	Key:       groupKey,
	Selectors: func(string) []string { return []string{ManagedPods} },
}

// AllPodsByGroup also finds members that have lost Kueue's label, at the cost of reading every pod.
var AllPodsByGroup = &handler.Index{
	Kind: object.PodKind,
	Key:  groupKey,
}

// WorkloadsByOwner finds the Workloads whose controller has a given UID.
var WorkloadsByOwner = &handler.Index{
	Kind: object.WorkloadKind,
	Key: func(obj object.Object) string {
		if controller := obj.Header().Controller(); controller != nil {
			return string(controller.UID)
		}
		return ""
	},
	Selectors: func(uid string) []string {
		unlabelled := "!" + JobUIDLabel
		if len(validation.IsValidLabelValue(uid)) > 0 {
			return []string{unlabelled}
		}
		return []string{JobUIDLabel + "=" + uid, unlabelled}
	},
}

// variantsByParent has keys of the form "job's UID/parent's UID", because a variant has the job's UID in its label.
var variantsByParent = &handler.Index{
	Kind: object.WorkloadKind,
	Key: func(obj object.Object) string {
		if w := obj.(*object.Workload); Variant(w) {
			return w.Labels[JobUIDLabel] + "/" + string(w.Controller().UID)
		}
		return ""
	},
	Selectors: func(key string) []string {
		if job, _, _ := strings.Cut(key, "/"); job != "" {
			return []string{JobUIDLabel + "=" + job}
		}
		return []string{"!" + JobUIDLabel}
	},
}

// Variants returns the variants that a Workload controls. It reads nothing unless Kueue has labelled the Workload as a parent.
func Variants(ctx context.Context, reader handler.Reader, w *object.Head) ([]*object.Workload, error) {
	if w.Labels[parentLabel] != "true" || w.GroupKind() != object.WorkloadKind {
		return nil, nil
	}
	return handler.Find[*object.Workload](ctx, reader, handler.Query{
		Index: variantsByParent, Namespace: w.Namespace, Key: w.Labels[JobUIDLabel] + "/" + string(w.UID), Freshness: handler.Recent,
	})
}

func groupKey(obj object.Object) string { return obj.Header().AnnotationOrLabel(GroupNameKey) }
