// Package stage puts built objects on a real API server, in the state that they were built in.
package stage

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/fixture"
)

const parallelCreates = 16

// Stage is one namespace.
type Stage struct {
	Client    client.Client
	Namespace string
	// KueueVersion, if set, is the API version in which Kueue's objects are sent.
	KueueVersion string

	uids sync.Map // built UID -> the server's
}

// New makes sure that the namespace exists.
func New(ctx context.Context, c client.Client, namespace string) (*Stage, error) {
	err := c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	return &Stage{Client: c, Namespace: namespace}, client.IgnoreAlreadyExists(err)
}

// Create creates objects in order, sets their status, and deletes those built as
// deleting. Owners go before what they own, whose references then get the real
// UIDs. The server chooses creation and deletion times.
func (s *Stage) Create(ctx context.Context, builders ...fixture.Builder) error {
	for _, b := range builders {
		if err := s.create(ctx, b); err != nil {
			return fmt.Errorf("stage %s: %w", b.API().GetName(), err)
		}
	}
	return nil
}

// CreateMany calls Create for n independent sets of objects, several at a time.
func (s *Stage) CreateMany(ctx context.Context, n int, build func(i int) []fixture.Builder) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCreates)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error { return s.Create(ctx, build(i)...) })
	}
	return group.Wait()
}

// Get reads a built object's present state, in whatever version the stage uses.
func (s *Stage) Get(ctx context.Context, b fixture.Builder) (*unstructured.Unstructured, error) {
	obj, err := s.render(b)
	if err != nil {
		return nil, err
	}
	return obj, s.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
}

func (s *Stage) create(ctx context.Context, b fixture.Builder) error {
	obj, err := s.render(b)
	if err != nil {
		return err
	}
	status, _ := obj.Object["status"].(map[string]any)
	if err := s.Client.Create(ctx, obj); err != nil {
		return err
	}
	s.uids.Store(b.API().GetUID(), obj.GetUID())

	if len(status) > 0 && status["phase"] != string(corev1.PodPending) {
		patch := obj.DeepCopy()
		patch.Object["status"] = status
		if err := s.Client.Status().Patch(ctx, patch, client.MergeFrom(withoutStatus(obj))); err != nil {
			return err
		}
	}
	if b.API().GetDeletionTimestamp() != nil {
		return s.Client.Delete(ctx, obj, client.PropagationPolicy(metav1.DeletePropagationBackground))
	}
	return nil
}

func withoutStatus(obj *unstructured.Unstructured) *unstructured.Unstructured {
	bare := obj.DeepCopy()
	delete(bare.Object, "status")
	return bare
}
