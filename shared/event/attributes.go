package event

import (
	"errors"
	"fmt"
	"maps"
	"mime"
	"slices"
	"strings"
	"time"

	ce "github.com/cloudevents/sdk-go/v2/event"
)

func ofVersion(version string) (Event, error) {
	switch version {
	case ce.CloudEventsVersionV1, ce.CloudEventsVersionV03:
		return ce.New(version), nil
	case "":
		return Event{}, errors.New("attribute specversion is missing, or is not a string")
	default:
		return Event{}, fmt.Errorf("attribute specversion: %.20q is not 1.0 or 0.3", version)
	}
}

func isOld(e *Event) bool { return e.SpecVersion() == ce.CloudEventsVersionV03 }

// setText sets an attribute from its string form, which is the same in every binding.
func setText(e *Event, name, text string) error {
	set := setterOf(e, name)
	if set == nil {
		return setExtension(e, name, text)
	}
	if strings.TrimSpace(text) == "" {
		return fmt.Errorf("attribute %s: must not be empty", name)
	}
	if err := set(e.Context, text); err != nil {
		return fmt.Errorf("attribute %s: %.200s", name, err.Error())
	}
	return nil
}

// setterOf returns nil for an extension.
func setterOf(e *Event, name string) func(ce.EventContext, string) error {
	switch {
	case name == "id":
		return ce.EventContext.SetID
	case name == "type":
		return ce.EventContext.SetType
	case name == "source":
		return ce.EventContext.SetSource
	case name == "subject":
		return ce.EventContext.SetSubject
	case name == "dataschema" && !isOld(e), name == "schemaurl" && isOld(e):
		return ce.EventContext.SetDataSchema
	case name == "datacontenttype":
		return setContentType
	case name == "time":
		return setTime
	default:
		return nil
	}
}

func setContentType(attributes ce.EventContext, text string) error {
	if text != ce.ApplicationJSON {
		if mediaType, _, err := mime.ParseMediaType(text); err != nil || !strings.Contains(mediaType, "/") {
			return fmt.Errorf("%.80q is not a media type", text)
		}
	}
	return attributes.SetDataContentType(text)
}

func setTime(attributes ce.EventContext, text string) error {
	var at time.Time
	if err := at.UnmarshalText([]byte(strings.ToUpper(text))); err != nil {
		return fmt.Errorf("%.80q is not an RFC 3339 time", text)
	}
	return attributes.SetTime(at)
}

func setExtension[T string | bool | int32](e *Event, name string, value T) error {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }) {
		return fmt.Errorf("attribute %.80q: a name has only lower-case letters and digits", name)
	}
	if err := e.Context.SetExtension(name, value); err != nil {
		return fmt.Errorf("attribute %.80q: %.200s", name, err.Error())
	}
	return nil
}

// validate words the SDK's complaints as one line.
func validate(e *Event) error {
	problems, invalid := errors.AsType[ce.ValidationError](e.Validate())
	if !invalid {
		return nil
	}
	name := slices.Min(slices.Collect(maps.Keys(problems)))
	return fmt.Errorf("attribute %s: %.200s", name, problems[name].Error())
}
