package object

import (
	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Identity is which object some JSON describes, and which state of it.
type Identity struct {
	Ref             Ref
	APIVersion      string
	UID             types.UID
	ResourceVersion string
}

// Identify reads the identity of an object of any kind, or of an ObjectReference.
func Identify(data []byte) (Identity, error) {
	type address struct {
		Namespace       string    `json:"namespace"`
		Name            string    `json:"name"`
		UID             types.UID `json:"uid"`
		ResourceVersion string    `json:"resourceVersion"`
	}
	var either struct {
		APIVersion string   `json:"apiVersion"`
		Kind       string   `json:"kind"`
		Metadata   *address `json:"metadata"`
		address
	}
	if err := json.Unmarshal(data, &either, JSON); err != nil {
		return Identity{}, Unquoted(err)
	}
	at := either.address
	if either.Metadata != nil {
		at = *either.Metadata
	}
	return Identity{
		Ref:        Ref{Kind: KindOf(either.APIVersion, either.Kind), Namespace: at.Namespace, Name: at.Name},
		APIVersion: either.APIVersion, UID: at.UID, ResourceVersion: at.ResourceVersion,
	}, nil
}

// Stub returns an object that has nothing but its address.
func Stub(ref Ref) Object {
	obj := newOfKind(ref.Kind)
	*obj.Header() = Head{APIVersion: ref.Kind.Group + "/", Kind: ref.Kind.Kind, Meta: Meta{Namespace: ref.Namespace, Name: ref.Name}}
	return obj
}

// FromMetadata returns an object that has nothing but its metadata. It takes over the maps and slices.
func FromMetadata(kind schema.GroupKind, whole *metav1.ObjectMeta) Object {
	return &Other{Head: Head{APIVersion: kind.Group + "/", Kind: kind.Kind, Meta: metaOf(whole)}}
}

func metaOf(whole *metav1.ObjectMeta) Meta {
	m := Meta{
		Namespace:       whole.Namespace,
		Name:            whole.Name,
		UID:             whole.UID,
		ResourceVersion: whole.ResourceVersion,
		Generation:      whole.Generation,
		Created:         whole.CreationTimestamp.UTC(),
		Labels:          whole.Labels,
		Annotations:     pruneAnnotations(whole.Annotations),
		Owners:          whole.OwnerReferences,
		Finalizers:      whole.Finalizers,
	}
	if whole.DeletionTimestamp != nil {
		m.Deleted = whole.DeletionTimestamp.UTC()
	}
	if whole.DeletionGracePeriodSeconds != nil {
		m.GraceSeconds = *whole.DeletionGracePeriodSeconds
	}
	return m
}
