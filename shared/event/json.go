package event

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/object"
)

// members is an event in the CloudEvents JSON format. The SDK's own reader
// accepts several things that the format forbids, and takes "+json" data for text.
type members []member

const maxAttributes = 256

type member struct {
	name  string
	value jsontext.Value
}

func (m members) get(name string) jsontext.Value {
	for _, each := range slices.Backward(m) {
		if each.name == name {
			return each.value
		}
	}
	return nil
}

// FromJSON reads and validates one event in the JSON format, of version 1.0 or 0.3.
func FromJSON(data []byte) (Event, error) {
	m, _, err := readMembers(data, false)
	if err != nil {
		return Event{}, err
	}
	return m.event()
}

// FromJSONWithObject is FromJSON that also decodes, in the same pass, the Kubernetes object in
// the event's data. The object is nil if there is none, or if that would take a second pass.
func FromJSONWithObject(data []byte) (Event, object.Object, error) {
	m, obj, err := readMembers(data, true)
	if err != nil {
		e, err := FromJSON(data) // whether only the object is at fault
		return e, nil, err
	}
	e, err := m.event()
	return e, obj, err
}

// readMembers returns slices of data. Null means unset, so those are left out.
func readMembers(data []byte, withObject bool) (m members, obj object.Object, err error) {
	in := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(in)
	in.Reset(bytes.NewBuffer(data), object.JSON)

	if first, err := in.ReadToken(); err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, object.Unquoted(err)
	} else if first.Kind() != '{' {
		return nil, nil, errors.New("expected a JSON object")
	}
	for m = make(members, 0, 16); ; {
		token, err := in.ReadToken()
		if err != nil {
			return nil, nil, object.Unquoted(err)
		}
		if token.Kind() == '}' {
			break
		}
		name, start := token.String(), in.InputOffset()
		var kind schema.GroupKind
		if withObject && name == "data" {
			obj, kind = nil, object.Announced(bytes.TrimLeft(data[start:], ": "))
		}
		if kind.Empty() {
			_, err = in.ReadValue()
		} else {
			obj, err = object.DecodeNext(kind, in)
		}
		if err != nil {
			return nil, nil, object.Unquoted(err)
		}
		if value := jsontext.Value(bytes.TrimLeft(data[start:in.InputOffset()], ": \t\r\n")); value.Kind() != 'n' {
			m = append(m, member{name, value})
		} else {
			m = slices.DeleteFunc(m, func(earlier member) bool { return earlier.name == name })
		}
		if len(m) > maxAttributes {
			return nil, nil, fmt.Errorf("the event has over %d attributes", maxAttributes)
		}
	}
	if len(bytes.TrimSpace(data[in.InputOffset():])) > 0 {
		return nil, nil, fmt.Errorf("the JSON is malformed: more follows the event at byte %d", in.InputOffset()+1)
	}
	return m, obj, nil
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

func (m members) event() (Event, error) {
	version, _ := unquote(m.get("specversion")) // what is not a string is not a version
	e, err := ofVersion(version)
	if err != nil {
		return Event{}, err
	}
	for _, each := range m {
		if err := setAttribute(&e, each.name, each.value); err != nil {
			return Event{}, err
		}
	}
	if err := m.setData(&e); err != nil {
		return Event{}, err
	}
	return e, validate(&e)
}

func setAttribute(e *Event, name string, value jsontext.Value) error {
	switch {
	case name == "specversion", name == "data", name == "data_base64", name == "datacontentencoding" && isOld(e):
		return nil
	case value.Kind() == '"':
		text, err := unquote(value)
		if err != nil {
			return fmt.Errorf("attribute %.80q: %w", name, err)
		}
		return setText(e, name, text)
	case setterOf(e, name) != nil:
		return fmt.Errorf("attribute %s: must be a string", name)
	case value.Kind() == 't', value.Kind() == 'f':
		return setExtension(e, name, value.Kind() == 't')
	}
	number, err := strconv.ParseInt(string(value), 10, 32)
	if err != nil {
		return fmt.Errorf("attribute %.80q: must be a string, a boolean or a 32-bit integer", name)
	}
	return setExtension(e, name, int32(number))
}

func (m members) setData(e *Event) (err error) {
	data, encoded := m.get("data"), m.get("data_base64")
	if isOld(e) && strings.EqualFold(string(m.get("datacontentencoding")), `"base64"`) {
		data, encoded = nil, data
	}
	switch {
	case data != nil && encoded != nil:
		return errors.New("an event has data or data_base64, not both")
	case encoded != nil:
		text, notText := unquote(encoded)
		e.DataEncoded, err = base64.StdEncoding.DecodeString(text)
		if e.DataBase64 = true; cmp.Or(notText, err) != nil {
			return errors.New("the event's encoded data is not base64")
		}
	case data.Kind() == '"' && !IsJSON(e.DataContentType()):
		text, err := unquote(data)
		e.DataEncoded = []byte(text)
		return err
	default:
		e.DataEncoded = bytes.Clone(data)
	}
	return nil
}

// IsJSON reports whether data of that content type is JSON. No content type means that it is.
func IsJSON(contentType string) bool {
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	mediaType = strings.TrimSpace(mediaType)
	return mediaType == "" || strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json")
}

func unquote(value jsontext.Value) (string, error) {
	text, err := jsontext.AppendUnquote(make([]byte, 0, 128), value)
	return string(text), err
}
