package view

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
)

// Owner reads one of an object's owners. It returns nil only on proof that the owner is gone: a NotFound, or another UID.
func Owner(ctx context.Context, v View, of *object.Head, ref metav1.OwnerReference) (object.Object, error) {
	owner, err := v.Get(ctx, of.OwnerRef(ref))
	if fault.Is(err, fault.Gone) || err == nil && owner.Header().UID != ref.UID {
		return nil, nil
	}
	return owner, err
}
