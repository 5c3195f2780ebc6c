package product

import (
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

const source = "epilog.dev/test"

// Ping returns an event of PingSource's.
func Ping() event.Event { return event.New(event.PingType, source, time.Now()) }

// Resource returns the event that ApiServerSource sends in Resource mode. The object must state its kind.
func Resource(how handler.EventType, obj client.Object) event.Event {
	kind := obj.GetObjectKind().GroupVersionKind()
	ref := object.Ref{Kind: kind.GroupKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
	return event.ForObject(source, how, kind.GroupVersion().String(), ref, encode(obj), time.Now())
}

// Reference is Resource in Reference mode.
func Reference(how handler.EventType, obj client.Object) event.Event {
	reference := &corev1.ObjectReference{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	reference.SetGroupVersionKind(obj.GetObjectKind().GroupVersionKind())

	e := Resource(how, obj)
	e.SetType(strings.Replace(e.Type(), ".resource.", ".ref.", 1))
	e.DataEncoded = encode(reference)
	return e
}

func encode(apiObject any) []byte {
	data, err := json.Marshal(apiObject)
	if err != nil {
		panic(err) // API types always encode.
	}
	return data
}
