package kueue

import (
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

func groupKey(obj object.Object) string { return obj.Header().AnnotationOrLabel(GroupNameKey) }
