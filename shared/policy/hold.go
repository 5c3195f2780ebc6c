package policy

import (
	"strings"

	"github.com/epilog-k8s/epilog/shared/object"
)

// HoldKey is the label or annotation that stops every change to an object, to all that it owns, or to all in a Namespace.
const HoldKey = "epilog.dev/hold"

// Held reports whether the object itself has a hold.
func Held(head *object.Head) bool {
	for _, marks := range []map[string]string{head.Annotations, head.Labels} {
		if value, set := marks[HoldKey]; set && IsOn(value) {
			return true
		}
	}
	return false
}

// IsOn reports whether a brake with that value is on. Only "false" is off, so that "yes" or a ticket's number does what was meant.
func IsOn(value string) bool { return !strings.EqualFold(strings.TrimSpace(value), "false") }
