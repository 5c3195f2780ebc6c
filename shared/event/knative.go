// Package event reads and makes the CloudEvents that Knative's ApiServerSource and PingSource send.
package event

import (
	"slices"
	"strings"
	"time"

	ce "github.com/cloudevents/sdk-go/v2/event"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// Event is a CloudEvent.
type Event = ce.Event

// PingType is the type of PingSource's events.
const PingType = "dev.knative.sources.ping"

// The types of epilog's own events.
const (
	// ContinueType asks for an unfinished sweep to go on. It never starts one.
	ContinueType = "dev.epilog.sweep.continue"
	// WorkType is what triage sends to the handlers that have something to change.
	WorkType = "dev.epilog.work"
	// ChangePrefix and a finding's state are the type of an event about a change. No handler acts on those.
	ChangePrefix = "dev.epilog.change."
)

// ApiServerSource's types are one of these prefixes and an operation.
const (
	resourcePrefix  = "dev.knative.apiserver.resource."
	referencePrefix = "dev.knative.apiserver.ref."
)

var operations = [...]string{handler.Added: "add", handler.Updated: "update", handler.Deleted: "delete"}

func parseType(eventType string) (how handler.EventType, resourceMode, ok bool) {
	operation, resourceMode := strings.CutPrefix(eventType, resourcePrefix)
	operation, referenceMode := strings.CutPrefix(operation, referencePrefix)
	index := slices.Index(operations[:], operation)
	return handler.EventType(index), resourceMode, resourceMode != referenceMode && index > 0
}

// Sweeps reports whether events of that type call for a sweep.
func Sweeps(eventType string) bool { return eventType == PingType || eventType == ContinueType }

// Known reports whether a handler can act on events of that type.
func Known(eventType string) bool {
	_, _, aboutObject := parseType(eventType)
	return aboutObject || Sweeps(eventType) || eventType == WorkType
}

// ForObject returns the event that ApiServerSource sends in Resource mode.
func ForObject(source string, how handler.EventType, apiVersion string, ref object.Ref, data []byte, at time.Time) Event {
	plural, _ := meta.UnsafeGuessKindToResource(ref.Kind.WithVersion(""))
	e := New(resourcePrefix+operations[how], source, at)
	e.SetSubject(strings.Join([]string{"/apis", apiVersion, "namespaces", ref.Namespace, plural.Resource, ref.Name}, "/"))
	e.SetExtension("apiversion", apiVersion)
	e.SetExtension("kind", ref.Kind.Kind)
	e.SetExtension("namespace", ref.Namespace)
	e.SetExtension("name", ref.Name)
	e.SetDataContentType(ce.ApplicationJSON)
	e.DataEncoded = data
	return e
}

// New returns an event without data, under a fresh id.
func New(eventType, source string, at time.Time) Event {
	e := ce.New()
	e.SetID(string(uuid.NewUUID()))
	e.SetType(eventType)
	e.SetSource(source)
	e.SetTime(at)
	return e
}
