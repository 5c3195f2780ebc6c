package main

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
)

const (
	// An agent on each node removes this finalizer once it has uploaded a pod's logs. If the node is lost, nobody does.
	finalizer = "example.com/upload-logs"
	// patience is far longer than an upload takes.
	patience = time.Hour
)

// logKeeper lets a deleted pod go once its logs have had their chance.
type logKeeper struct{}

func newLogKeeper(policy.Policy) handler.Handler { return logKeeper{} }

func (logKeeper) Describe() handler.Description {
	return handler.Description{
		Name:    "logkeeper",
		Watches: []handler.Watch{{Kind: object.PodKind}},
		Sweeps:  []schema.GroupKind{object.PodKind},
	}
}

// Filter sees the pod as the event has it, which may be out of date.
func (logKeeper) Filter(how handler.EventType, obj object.Object) (handler.Request, bool) {
	pod := obj.Header()
	request := handler.Request{Subject: pod.Ref(), NotBefore: pod.Deleted.Add(patience)}
	return request, how != handler.Deleted && pod.Deleting() && pod.Holds(finalizer)
}

// Decide sees the pod as it is now.
func (logKeeper) Decide(ctx context.Context, r handler.Reader, subject object.Ref, now time.Time) (handler.Plan, error) {
	var plan handler.Plan
	pod, err := handler.Get[*object.Pod](ctx, r, subject)
	if err != nil || !pod.Deleting() || !pod.Holds(finalizer) {
		return plan, err
	}
	switch due := pod.Deleted.Add(patience); {
	case now.Before(due):
		plan.Recheck(due)
	case pod.Bound() && !pod.Terminal():
		plan.Wait(pod, handler.Because("StillRunning", "it may still be writing logs on %s", pod.Spec.NodeName))
	default:
		plan.Add(handler.Release(pod, finalizer, handler.Because("UploadTimedOut", "its logs were not uploaded within an hour")))
	}
	return plan, nil
}
