// Package brakes is the ways in which people stop changes that are due: holds, caps, a pause and a budget.
//
// A brake that cannot be read is on.
package brakes

import (
	"context"
	"strings"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/shared/writer"
)

// HoldKey is the label or annotation that stops every change to an object, or to all in a Namespace.
const HoldKey = "epilog.dev/hold"

// Hold returns the guard that honours holds.
func Hold(v view.View) writer.Guard {
	return func(ctx context.Context, change plan.Change) *plan.Finding {
		head := change.Target.Header()
		if change.RunsJob() {
			return nil
		}
		if Held(head) {
			return new(change.Waiting(plan.Because("Held", "it has %s", HoldKey)))
		}
		if head.Namespace == "" {
			return nil
		}
		namespace, err := v.Get(ctx, object.NamespaceRef(head.Namespace))
		switch {
		case fault.CauseOf(err).Failure():
			return new(change.Unknown("whether the namespace has a hold", err))
		case err == nil && Held(namespace.Header()):
			return new(change.Waiting(plan.Because("Held", "namespace %s has %s", head.Namespace, HoldKey)))
		default:
			return nil
		}
	}
}

// Held reports whether the object has a hold. It takes "yes", "True" and a ticket's number for what they must mean.
func Held(head *object.Head) bool {
	for _, marks := range []map[string]string{head.Annotations, head.Labels} {
		if value, set := marks[HoldKey]; set && on(value) {
			return true
		}
	}
	return false
}

func on(value string) bool { return !strings.EqualFold(strings.TrimSpace(value), "false") }
