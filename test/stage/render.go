package stage

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// render turns a built object into one that this stage's server accepts.
func (s *Stage) render(b fixture.Builder) (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON(fixture.JSON(b)); err != nil {
		return nil, err
	}
	for _, serverSet := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", serverSet)
	}
	if obj.GetNamespace() != "" {
		obj.SetNamespace(s.Namespace)
	}
	if s.KueueVersion != "" && obj.GroupVersionKind().Group == object.WorkloadKind.Group {
		obj.SetAPIVersion(object.WorkloadKind.Group + "/" + s.KueueVersion)
	}

	owners := obj.GetOwnerReferences()
	for i := range owners {
		owners[i].UID = s.realUID(owners[i].UID)
	}
	obj.SetOwnerReferences(owners)
	labels := obj.GetLabels()
	for key, value := range labels {
		labels[key] = string(s.realUID(types.UID(value)))
	}
	obj.SetLabels(labels)

	annotations := obj.GetAnnotations()
	if name, ours := strings.CutPrefix(annotations[kueue.ReplacesAnnotation], fixture.Namespace+"/"); ours {
		annotations[kueue.ReplacesAnnotation] = s.Namespace + "/" + name
		obj.SetAnnotations(annotations)
	}
	return obj, nil
}

// realUID leaves alone what was never created, which makes it a dangling reference.
func (s *Stage) realUID(built types.UID) types.UID {
	if given, created := s.uids.Load(built); created {
		return given.(types.UID)
	}
	return built
}
