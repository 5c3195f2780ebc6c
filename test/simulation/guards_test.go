package simulation

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/handlers/podfinalizer"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/shared/writer"
)

func TestARemovedGuardIsCaught(t *testing.T) {
	for _, tc := range []struct {
		name     string
		sabotage func(*replica, *parts)
		want     string
	}{
		{"writes are not pinned", unpin(func(pin *object.Head) { pin.UID, pin.ResourceVersion = "", "" }), notExpired},
		{"writes are pinned to the UID alone", unpin(func(pin *object.Head) { pin.ResourceVersion = "" }), foreignFinalizerLost},
		{"the witness is not read again", withoutWitnesses, noSuccessor},
		{"the last owner is not spared", withoutOwners, lastOwnerLost},
		{"an event's payload is trusted", trustingEvents, notDue},
		{"there is no minimum age", func(_ *replica, p *parts) { p.policy.MinAge = 0 }, tooYoung},
		{"a failed read is taken for absence", takingFailureForAbsence, ownerLives},
		{"a JobSet's pods are not traced", withoutTracing, quotaInUse},
		{"sweeps notice nothing", withoutSweeps, leftUndone},
	} {
		t.Run(tc.name, func(t *testing.T) {
			for seed := range uint64(5000) {
				if v := simulate(t, setup{seed: seed, sabotage: tc.sabotage}).violation; v != nil && strings.HasPrefix(v.rule, tc.want) {
					t.Logf("seed %d: %s", seed, v)
					assert.Nil(t, simulate(t, setup{seed: seed}).violation, "the seed fails with the guard too")
					return
				}
			}
			t.Errorf("no history shows %q", tc.want)
		})
	}
}

func unpin(loosen func(*object.Head)) func(*replica, *parts) {
	return func(_ *replica, p *parts) { p.store = looseStore{p.store, loosen} }
}

type looseStore struct {
	writer.Store
	loosen func(*object.Head)
}

func (l looseStore) loose(head *object.Head) *object.Head {
	pin := *head
	l.loosen(&pin)
	return &pin
}

func (l looseStore) RemoveFinalizer(ctx context.Context, head *object.Head, finalizer string) (*object.Head, error) {
	return l.Store.RemoveFinalizer(ctx, l.loose(head), finalizer)
}

func (l looseStore) PrepareDeletion(ctx context.Context, head *object.Head, finalizer string) (*object.Head, error) {
	return l.Store.PrepareDeletion(ctx, l.loose(head), finalizer)
}

func (l looseStore) SetCondition(ctx context.Context, w *object.Workload, c metav1.Condition) (*object.Head, error) {
	unpinned := *w
	unpinned.Head = *l.loose(&w.Head)
	return l.Store.SetCondition(ctx, &unpinned, c)
}

func (l looseStore) Delete(ctx context.Context, head *object.Head) error {
	return l.Store.Delete(ctx, l.loose(head))
}

func withoutWitnesses(_ *replica, p *parts) {
	p.handler = func(h handler.Handler) handler.Handler { return unwitnessed{h} }
}

type unwitnessed struct{ handler.Handler }

func (u unwitnessed) Decide(ctx context.Context, v view.View, subject object.Ref, now time.Time) (plan.Plan, error) {
	p, err := u.Handler.Decide(ctx, v, subject, now)
	for _, stage := range p.Stages {
		for i := range stage {
			stage[i].Witness = nil
		}
	}
	return p, err
}

func withoutSweeps(_ *replica, p *parts) {
	p.handler = func(h handler.Handler) handler.Handler { return eventsOnly{h} }
}

type eventsOnly struct{ handler.Handler }

func (e eventsOnly) Notice(how handler.Sighting, obj object.Object) (handler.Cue, bool) {
	cue, relevant := e.Handler.Notice(how, obj)
	return cue, relevant && how != handler.Listed
}

// withoutOwners shows podfinalizer Workloads that no pod owns, to which the last-owner rule does not apply.
func withoutOwners(_ *replica, p *parts) {
	p.handler = func(h handler.Handler) handler.Handler {
		if h.Describe().Name != podfinalizer.Name {
			return h
		}
		return misled{h, func(_ object.Ref, obj object.Object, err error) (object.Object, error) {
			if _, isWorkload := obj.(*object.Workload); isWorkload {
				obj = obj.Copy()
				obj.Header().Owners = nil
			}
			return obj, err
		}}
	}
}

// withoutTracing hides a JobSet's Jobs and pods, none of which names the Workload.
func withoutTracing(_ *replica, p *parts) {
	p.handler = func(h handler.Handler) handler.Handler { return untraced{h} }
}

type untraced struct{ handler.Handler }

func (u untraced) Decide(ctx context.Context, v view.View, subject object.Ref, now time.Time) (plan.Plan, error) {
	return u.Handler.Decide(ctx, untracedView{v}, subject, now)
}

type untracedView struct{ view.View }

func (u untracedView) Find(ctx context.Context, index *view.Index, namespace, key string) ([]object.Object, error) {
	found, err := u.View.Find(ctx, index, namespace, key)
	return where(found, func(obj object.Object) bool { return rootOf(obj) == "" }), err
}

func trustingEvents(r *replica, p *parts) {
	p.handler = func(h handler.Handler) handler.Handler {
		return misled{h, func(ref object.Ref, obj object.Object, err error) (object.Object, error) {
			if r.event != nil {
				hint, _, _ := event.ParseHint(r.event)
				if payload, _ := hint.Payload(); payload != nil && hint.Ref == ref {
					return payload, nil
				}
			}
			return obj, err
		}}
	}
}

func takingFailureForAbsence(_ *replica, p *parts) {
	p.handler = func(h handler.Handler) handler.Handler {
		return misled{h, func(_ object.Ref, obj object.Object, err error) (object.Object, error) {
			if err != nil {
				return nil, fault.New(fault.Gone, "it cannot be read")
			}
			return obj, nil
		}}
	}
}

// misreading changes the answer to a Get.
type misreading func(object.Ref, object.Object, error) (object.Object, error)

type misled struct {
	handler.Handler
	misread misreading
}

func (m misled) Decide(ctx context.Context, v view.View, subject object.Ref, now time.Time) (plan.Plan, error) {
	return m.Handler.Decide(ctx, misleadingView{v, m.misread}, subject, now)
}

type misleadingView struct {
	view.View
	misread misreading
}

func (m misleadingView) Get(ctx context.Context, ref object.Ref) (object.Object, error) {
	obj, err := m.View.Get(ctx, ref)
	return m.misread(ref, obj, err)
}
