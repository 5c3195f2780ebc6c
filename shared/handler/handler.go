// Package handler is the contract between a handler and the dispatcher that drives it.
package handler

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
)

// Handler decides what should happen to one kind of leftover. It never writes
// and remembers nothing, so preview and apply cannot disagree.
type Handler interface {
	Describe() Description

	// Notice says which decision, if any, a sighting calls for. The object may
	// come from a stale or forged event, so it can only ever cause a decision
	// or spare one; nothing of it reaches Decide but the subject's name.
	Notice(how Sighting, obj object.Object) (Cue, bool)

	// Decide reads what it needs and returns a plan. Applying the plan and
	// deciding again must give no change. The cause fault.Gone means that
	// the subject no longer exists, and is not reported.
	Decide(ctx context.Context, v view.View, subject object.Ref, now time.Time) (plan.Plan, error)
}

// Description says what a handler is called and what it must be shown.
type Description struct {
	Name string
	// RunsJobs marks a handler that does no clean-up. Holds, the budget and the
	// stored backoff, with which one tenant could starve the others, do not apply to it.
	RunsJobs bool
	// Watches are the objects whose events it wants.
	Watches []Watch
	// Sweeps are the kinds that it must see in full to miss nothing.
	Sweeps []schema.GroupKind
}

// Watch is a kind, narrowed by a label selector that loses no relevant event.
type Watch struct {
	Kind     schema.GroupKind
	Selector string
}

// Sighting is how an object came to be seen.
type Sighting int

// The sightings.
const (
	Listed Sighting = iota // by a sweep
	Added
	Updated
	Deleted // in Reference mode the object has nothing but its address
)

// Cue calls for a decision.
type Cue struct {
	// Subject is an object, or a set of them under a kind of the handler's own
	// making. Cues with the same subject share a decision.
	Subject object.Ref
	// NotBefore is the time before which there is provably nothing to do.
	NotBefore time.Time
	// Divisible marks a set that is decided together only to save work. Decide also takes each member as a subject.
	Divisible bool
}

// Names returns the handlers' names.
func Names(handlers []Handler) []string {
	names := make([]string, len(handlers))
	for i, h := range handlers {
		names[i] = h.Describe().Name
	}
	return names
}
