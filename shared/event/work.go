package event

import (
	"errors"
	"fmt"
	"slices"
	"time"

	ce "github.com/cloudevents/sdk-go/v2/event"
	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/object"
)

const (
	// Triage is the name of the function that sends work.
	Triage = "triage"
	// MaxSubjects is the most that one handler is sent. For more, a sweep costs fewer requests.
	MaxSubjects = 32
	// maxWorkSize is far beyond what triage sends.
	maxWorkSize = 1 << 20
)

// Work is the data of an event of type [WorkType]. Like any event it is a hint: it has only names, and a handler decides afresh.
type Work struct {
	Handlers []HandlerWork `json:"handlers,omitempty"`
	// Unfinished are the handlers for which triage itself must carry on sweeping.
	Unfinished []string `json:"unfinished,omitempty"`
}

// HandlerWork is what one handler is asked to do.
type HandlerWork struct {
	Name     string    `json:"name"`
	Subjects []Subject `json:"subjects,omitempty"`
	// Sweep asks it to carry on the sweep that is stored in its state.
	Sweep bool `json:"sweep,omitzero"`
}

// Subject is a handler.Request's subject.
type Subject struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// NotBefore asks a handler that keeps timers to wait until then.
	NotBefore time.Time `json:"notBefore,omitzero"`
}

// SubjectOf returns the subject with that address.
func SubjectOf(ref object.Ref) Subject {
	return Subject{Group: ref.Kind.Group, Kind: ref.Kind.Kind, Namespace: ref.Namespace, Name: ref.Name}
}

// Ref returns the subject's address.
func (s Subject) Ref() object.Ref {
	return object.Ref{Kind: schema.GroupKind{Group: s.Group, Kind: s.Kind}, Namespace: s.Namespace, Name: s.Name}
}

// Sweeps reports whether any function is asked to sweep.
func (w Work) Sweeps() bool {
	return len(w.Unfinished) > 0 || slices.ContainsFunc(w.Handlers, func(h HandlerWork) bool { return h.Sweep })
}

// Only returns the work on the subjects that pass. It asks for no sweep, since that could reach any subject.
func (w Work) Only(passes func(handler string, subject Subject) bool) (part Work) {
	for _, h := range w.Handlers {
		subjects := slices.DeleteFunc(slices.Clone(h.Subjects), func(s Subject) bool { return !passes(h.Name, s) })
		if len(subjects) > 0 {
			part.Handlers = append(part.Handlers, HandlerWork{Name: h.Name, Subjects: subjects})
		}
	}
	return part
}

// Event returns the event that carries the work, or nil if there is none.
// Triggers cannot read data, so it has an attribute such as "forworkloadgc" for each function that must get it.
func (w Work) Event(at time.Time) *Event {
	if len(w.Handlers)+len(w.Unfinished) == 0 {
		return nil
	}
	e := New(WorkType, "epilog.dev/"+Triage, at)
	for _, h := range w.Handlers {
		e.SetExtension("for"+h.Name, "true")
	}
	if len(w.Unfinished) > 0 {
		e.SetExtension("for"+Triage, "true")
	}
	e.SetDataContentType(ce.ApplicationJSON)
	e.DataEncoded, _ = json.Marshal(w, object.JSON) // it has nothing that cannot be encoded
	return &e
}

// ParseWork reads an event of type [WorkType].
func ParseWork(e *Event) (Work, error) {
	var w Work
	if len(e.Data()) > maxWorkSize || json.Unmarshal(e.Data(), &w, object.JSON) != nil {
		return Work{}, errors.New("the event's data is not a list of work")
	}
	subjects := map[string]int{}
	for _, h := range w.Handlers {
		if subjects[h.Name] += len(h.Subjects); subjects[h.Name] > MaxSubjects {
			return Work{}, fmt.Errorf("the event has more than %d subjects for one handler", MaxSubjects)
		}
		for _, subject := range h.Subjects {
			if subject.Kind == "" || subject.Namespace == "" || subject.Name == "" {
				return Work{}, errors.New("a subject in the event lacks its kind, namespace or name")
			}
		}
	}
	return w, nil
}
