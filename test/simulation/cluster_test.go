package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// state is all objects at one revision, by namespace and name. It is never changed.
type state []object.Object

func (st state) get(ref object.Ref) object.Object {
	for _, obj := range st {
		if head := obj.Header(); head.Name == ref.Name && head.Ref() == ref {
			return obj
		}
	}
	return nil
}

func (st state) withUID(uid types.UID) object.Object {
	for _, obj := range st {
		if obj.Header().UID == uid {
			return obj
		}
	}
	return nil
}

func (st state) exists(owner metav1.OwnerReference) bool { return st.withUID(owner.UID) != nil }

// where returns the objects of one type that pass the test.
func where[T object.Object](st state, passes func(T) bool) []T {
	var found []T
	for _, obj := range st {
		if typed, ok := obj.(T); ok && passes(typed) {
			found = append(found, typed)
		}
	}
	return found
}

// cluster is the API server's storage. It keeps every revision, so that an oracle can look back.
type cluster struct {
	history []state
	// byEpilog has the revisions that its writes made.
	byEpilog map[int]bool
	uids     int
	used     map[object.Ref]bool
	// changed is told of every change.
	changed func(handler.EventType, object.Object)
	tally   tally
}

func (c *cluster) revision() int { return len(c.history) - 1 }

func (c *cluster) state() state { return c.history[c.revision()] }

// timestamp is in whole seconds, as the API server's are.
func timestamp() time.Time { return time.Now().UTC().Truncate(time.Second) }

// create does nothing if the name is taken or the namespace is terminating.
func (c *cluster) create(obj object.Object) {
	head := obj.Header()
	if c.state().get(head.Ref()) != nil || c.state().terminating(obj) {
		return
	}
	if c.used[head.Ref()] {
		c.tally[nameReused]++
	}
	c.used[head.Ref()] = true
	c.uids++
	head.UID, head.Created = types.UID(fmt.Sprint("u", c.uids)), timestamp()
	c.commit(handler.Added, obj)
}

// edit stores a changed copy of the object's latest state, if it still has one.
func edit[T object.Object](c *cluster, obj T, change func(T)) {
	current := c.state().withUID(obj.Header().UID)
	if current == nil {
		return
	}
	next := current.Copy().(T)
	change(next)
	c.update(next)
}

func (c *cluster) update(obj object.Object) {
	pod, isPod := obj.(*object.Pod)
	stopping := isPod && pod.Bound() && !pod.Terminal()
	if head := obj.Header(); head.Deleting() && len(head.Finalizers) == 0 && !stopping {
		c.commit(handler.Deleted, obj)
	} else {
		c.commit(handler.Updated, obj)
	}
}

func (c *cluster) delete(obj object.Object) {
	if !obj.Header().Deleting() {
		edit(c, obj, func(obj object.Object) { obj.Header().Deleted = timestamp() })
	}
}

func (c *cluster) release(obj object.Object, finalizer string) {
	if obj.Header().Holds(finalizer) {
		edit(c, obj, func(obj object.Object) { obj.Header().Finalizers = obj.Header().FinalizersExcept(finalizer) })
	}
}

func (c *cluster) commit(how handler.EventType, obj object.Object) {
	head := obj.Header()
	head.ResourceVersion = strconv.Itoa(len(c.history))
	next := slices.DeleteFunc(slices.Clone(c.state()), func(old object.Object) bool { return old.Header().UID == head.UID })
	if how != handler.Deleted {
		at, _ := slices.BinarySearchFunc(next, head, func(other object.Object, head *object.Head) int {
			return cmp.Or(cmp.Compare(other.Header().Namespace, head.Namespace), cmp.Compare(other.Header().Name, head.Name))
		})
		next = slices.Insert(next, at, obj)
	}
	c.history = append(c.history, next)
	c.changed(how, obj)
}
