// Package event reads and makes the CloudEvents that Knative's ApiServerSource and PingSource send.
package event

import (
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

// ApiServerSource's types are one of these prefixes and an operation.
const (
	resourcePrefix  = "dev.knative.apiserver.resource."
	referencePrefix = "dev.knative.apiserver.ref."
)

var operations = [...]string{handler.Added: "add", handler.Updated: "update", handler.Deleted: "delete"}

// ForObject returns the event that ApiServerSource sends in Resource mode.
func ForObject(source string, how handler.Sighting, apiVersion string, ref object.Ref, data []byte, at time.Time) Event {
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
