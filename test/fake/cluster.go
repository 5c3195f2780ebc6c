// Package fake is an in-memory cluster for tests of decisions and dispatch.
// What depends on a real API server's behaviour is tested on one.
package fake

import (
	"context"
	"slices"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/snapshot"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// Verb is a sort of request.
type Verb string

// The verbs.
const (
	Get    Verb = "get"
	List   Verb = "list"
	Patch  Verb = "patch"
	Delete Verb = "delete"
)

// Request is one request. A list's Ref has no name.
type Request struct {
	Verb Verb
	object.Ref
}

// Cluster is a view.Source, a view.View and a writer.Store.
type Cluster struct {
	// Before, if set, sees each request first. It may change the cluster, or fail the request.
	Before func(Request) error
	// PageSize is how many objects a page of a listing has.
	PageSize int

	objects  *snapshot.Snapshot
	mu       sync.Mutex
	revision int
	requests []Request
}

// New returns a cluster that has the objects.
func New(builders ...fixture.Builder) *Cluster {
	c := &Cluster{objects: snapshot.New(), PageSize: 500}
	c.Put(fixture.Objects(builders...)...)
	return c
}

// Put creates or replaces objects, each under a new resourceVersion.
func (c *Cluster) Put(objects ...object.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, obj := range objects {
		c.put(obj.Copy())
	}
}

func (c *Cluster) put(obj object.Object) {
	c.revision++
	obj.Header().ResourceVersion = strconv.Itoa(c.revision)
	c.objects.Put(obj)
}

// Remove takes an object away, whatever finalizers it has.
func (c *Cluster) Remove(ref object.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.objects.Remove(ref)
}

// Peek returns an object or nil, without that counting as a request.
func (c *Cluster) Peek(ref object.Ref) object.Object {
	obj, _ := c.objects.Get(context.Background(), ref)
	return obj
}

// All returns the objects of a kind, without that counting as a request.
func (c *Cluster) All(kind schema.GroupKind) []object.Object {
	page, _ := c.objects.List(context.Background(), kind, "", "")
	return page.Objects
}

// Requests returns the requests so far that had one of the verbs, or all of them.
func (c *Cluster) Requests(verbs ...Verb) []Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.requests), func(r Request) bool { return len(verbs) > 0 && !slices.Contains(verbs, r.Verb) })
}

func (c *Cluster) admit(verb Verb, ref object.Ref) error {
	c.mu.Lock()
	if ref.Kind != object.NamespaceKind { // a real view shares those
		c.requests = append(c.requests, Request{verb, ref})
	}
	c.mu.Unlock()
	if c.Before == nil {
		return nil
	}
	return c.Before(Request{verb, ref})
}

// View implements view.Source.
func (c *Cluster) View() view.View { return c }

// Get implements view.View.
func (c *Cluster) Get(_ context.Context, ref object.Ref) (object.Object, error) {
	if err := c.admit(Get, ref); err != nil {
		return nil, err
	}
	if obj := c.Peek(ref); obj != nil {
		return obj, nil
	}
	return nil, fault.New(fault.Gone, "the object is gone")
}

// Find implements view.View.
func (c *Cluster) Find(ctx context.Context, index *view.Index, namespace, key string) ([]object.Object, error) {
	if index.ByName {
		return view.GetByName(ctx, c.Get, index, key)
	}
	if err := c.admit(List, object.Ref{Kind: index.Kind, Namespace: namespace}); err != nil {
		return nil, err
	}
	found, _ := c.objects.Find(ctx, index, namespace, key) // here, a kind without objects is just empty
	return found, nil
}

// List implements view.Source. A token is the address of the last object so far.
func (c *Cluster) List(ctx context.Context, kind schema.GroupKind, namespace, token string) (view.Page, error) {
	if err := c.admit(List, object.Ref{Kind: kind, Namespace: namespace}); err != nil {
		return view.Page{}, err
	}
	key := func(obj object.Object) string { return obj.Header().Ref().Key() }
	page, err := c.objects.List(ctx, kind, namespace, "")
	page.Objects = slices.DeleteFunc(page.Objects, func(obj object.Object) bool { return key(obj) <= token })
	if len(page.Objects) > c.PageSize {
		page.Objects = page.Objects[:c.PageSize]
		page.Next = key(page.Objects[c.PageSize-1])
	}
	return page, err
}

// RemoveFinalizer implements writer.Store.
func (c *Cluster) RemoveFinalizer(_ context.Context, head *object.Head, finalizer string) (*object.Head, error) {
	return c.write(Patch, head, plan.Change{Action: plan.Release, Finalizer: finalizer})
}

// PrepareDeletion implements writer.Store.
func (c *Cluster) PrepareDeletion(ctx context.Context, head *object.Head, finalizer string) (*object.Head, error) {
	return c.RemoveFinalizer(ctx, head, finalizer)
}

// SetCondition implements writer.Store, for the Finished condition.
func (c *Cluster) SetCondition(_ context.Context, w *object.Workload, condition metav1.Condition) (*object.Head, error) {
	return c.write(Patch, &w.Head, plan.Change{Action: plan.Finish, Why: plan.Why{Reason: condition.Reason}})
}

// Delete implements writer.Store.
func (c *Cluster) Delete(_ context.Context, head *object.Head) error {
	_, err := c.write(Delete, head, plan.Change{Action: plan.Delete})
	return err
}

func (c *Cluster) write(verb Verb, head *object.Head, change plan.Change) (*object.Head, error) {
	if err := c.admit(verb, head.Ref()); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if change.Target = c.Peek(head.Ref()); change.Target == nil {
		return nil, fault.New(fault.Gone, "the object is gone")
	}
	if current := change.Target.Header(); current.UID != head.UID || current.ResourceVersion != head.ResourceVersion {
		return nil, fault.New(fault.Conflict, "the object changed after it was read")
	}
	result := change.Result(fixture.Now)
	if result == nil {
		c.objects.Remove(head.Ref())
		return head, nil
	}
	c.put(result)
	return result.Header(), nil
}
