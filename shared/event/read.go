package event

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/binding"
	ce "github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/epilog-k8s/epilog/shared/object"
)

// maxAttributes bounds the memory that an event's attributes can take. It is more
// than fit in a request's headers, so an event that came in binary mode can be stored and read again.
const maxAttributes = 10_000

// coreAttributes must be strings, and not empty ones. sdk-go takes an empty one to be unset.
var coreAttributes = []string{"specversion", "id", "source", "type", "subject", "time", "datacontenttype", "dataschema"}

// upperTime mends a time for sdk-go, which refuses the lower-case letters that RFC 3339 allows.
var upperTime = strings.NewReplacer("t", "T", "z", "Z").Replace

// FromJSON reads and validates one event in the JSON format, of version 1.0 or 0.3.
//
// sdk-go is given only the attributes. Its errors quote the text around a fault,
// which may be a pod's secrets, and it cannot read data of a "+json" type.
func FromJSON(text []byte) (Event, error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal(text, &members, object.JSON); err != nil {
		return Event{}, object.Unquoted(err)
	}
	maps.DeleteFunc(members, func(_ string, value jsontext.Value) bool { return value.Kind() == 'n' }) // Null means unset.
	if members["specversion"] == nil {
		return Event{}, errors.New("attribute specversion is missing")
	}

	data, encoded := members["data"], members["data_base64"]
	delete(members, "data")
	delete(members, "data_base64")
	if string(members["specversion"]) == `"0.3"` {
		if strings.EqualFold(string(members[ce.DataContentEncodingKey]), `"base64"`) {
			data, encoded = nil, data
		}
		delete(members, ce.DataContentEncodingKey)
	}

	if len(members) > maxAttributes {
		return Event{}, errors.New("the event is over the limit of 10,000 attributes")
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if err := checkMember(name, members[name]); err != nil {
			return Event{}, fmt.Errorf("attribute %.80q: %w", name, err)
		}
	}
	if at, ok := members["time"]; ok {
		members["time"] = jsontext.Value(upperTime(string(at)))
	}
	attributes, err := json.Marshal(members, object.JSON, json.Deterministic(true))
	if err != nil {
		return Event{}, object.Unquoted(err)
	}
	var e Event
	if err := e.UnmarshalJSON(attributes); err != nil {
		return Event{}, oneLine(err)
	}
	if err := setData(&e, data, encoded); err != nil {
		return Event{}, err
	}
	return e, validate(&e)
}

// FromBinary reads and validates an event whose attributes are headers with the
// given prefix ("ce-" over HTTP) and whose data is the body. It keeps the body.
func FromBinary(prefix string, headers map[string][]string, body []byte) (Event, error) {
	attributes, contentType := make(http.Header, len(headers)), ""
	for header, values := range headers {
		name, isAttribute := strings.CutPrefix(strings.ToLower(header), prefix)
		switch {
		case len(values) == 0:
		case !isAttribute && name == "content-type":
			contentType = values[0]
		case isAttribute && name == "time":
			attributes.Set("Ce-Time", upperTime(values[0]))
		case isAttribute && name != "datacontenttype": // Content-Type alone describes the body.
			if err := checkAttribute(name, values[0]); err != nil {
				return Event{}, fmt.Errorf("attribute %.80q: %w", name, err)
			}
			attributes.Set("ce-"+name, values[0])
		}
	}
	if attributes.Get("Ce-Specversion") == ce.CloudEventsVersionV03 {
		// sdk-go would take or refuse these by chance, depending on whether it meets the version first.
		attributes.Del("Ce-Dataschema")
		attributes.Del("Ce-Datacontentencoding")
	}

	e, err := binding.ToEvent(context.Background(), cehttp.NewMessage(attributes, nil))
	if errors.Is(err, binding.ErrUnknownEncoding) {
		return Event{}, errors.New("attribute specversion is missing, or is not 1.0 or 0.3")
	} else if err != nil {
		return Event{}, oneLine(err)
	}
	e.SetDataContentType(contentType)
	if len(body) > 0 {
		e.DataEncoded = body
	}
	return *e, validate(e)
}

// checkMember refuses the attributes that the JSON format forbids and sdk-go would round, drop or quote.
func checkMember(name string, value jsontext.Value) error {
	_, notInteger := strconv.ParseInt(string(value), 10, 32)
	switch kind := value.Kind(); {
	case slices.Contains(coreAttributes, name) && (kind != '"' || string(value) == `""`):
		return errors.New("must be a string that is not empty")
	case kind != '"' && kind != 't' && kind != 'f' && notInteger != nil:
		return errors.New("must be a string, a boolean or a 32-bit integer")
	default:
		return checkAttribute(name, string(value))
	}
}

func checkAttribute(name, value string) error {
	switch {
	case name == "" || strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }):
		return errors.New("a name has only lower-case letters and digits")
	case !utf8.ValidString(value):
		return errors.New("is not UTF-8")
	default:
		return nil
	}
}

// setData takes the members "data" and "data_base64", either of which may be nil.
func setData(e *Event, data, encoded jsontext.Value) error {
	switch {
	case data != nil && encoded != nil:
		return errors.New("an event has data or data_base64, not both")
	case encoded != nil:
		e.DataBase64 = true
		if err := json.Unmarshal(encoded, &e.DataEncoded, jsonv1.ParseBytesWithLooseRFC4648(true)); err != nil {
			return errors.New("the event's encoded data is not base64")
		}
	case data.Kind() == '"' && !isJSON(e.DataContentType()):
		text, err := jsontext.AppendUnquote(nil, data)
		if err != nil {
			return errors.New("the event's text is not UTF-8")
		}
		e.DataEncoded = text
	default:
		e.DataEncoded = data
	}
	return nil
}

func validate(e *Event) error {
	// sdk-go checks a content type as it would a Content-Disposition, which needs no slash.
	if given := e.DataContentType(); given != "" && (!strings.Contains(mediaType(given), "/") || !utf8.ValidString(given)) {
		return fmt.Errorf("attribute datacontenttype: %.80q is not a media type", given)
	}
	if err := e.Validate(); err != nil {
		return oneLine(err)
	}
	return nil
}

// oneLine shortens an error of sdk-go, which may list several attributes or repeat a long one.
func oneLine(err error) error {
	if problems, ok := errors.AsType[ce.ValidationError](err); ok {
		name := slices.Min(slices.Collect(maps.Keys(problems)))
		return fmt.Errorf("attribute %s: %.200s", name, problems[name].Error())
	}
	return fmt.Errorf("an attribute is not valid: %.200s", err.Error())
}

// isJSON reports whether data of that content type is JSON. No content type means that it is.
func isJSON(contentType string) bool {
	name := mediaType(contentType)
	return name == "" || strings.HasSuffix(name, "/json") || strings.HasSuffix(name, "+json")
}

func mediaType(contentType string) string {
	name, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	return strings.TrimSpace(name)
}
