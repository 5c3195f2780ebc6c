package event

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/epilog-k8s/epilog/shared/object"
)

// members is an event in the CloudEvents JSON format. The SDK's own reader
// accepts several things that the format forbids, and takes "+json" data for text.
type members map[string]jsontext.Value

// FromJSON reads and validates one event in the JSON format, of version 1.0 or 0.3.
func FromJSON(data []byte) (Event, error) {
	var m members
	if err := json.Unmarshal(data, &m, object.JSON); err != nil {
		return Event{}, object.Unquoted(err)
	}
	maps.DeleteFunc(m, func(_ string, value jsontext.Value) bool { return value.Kind() == 'n' }) // null means unset

	version, _ := unquote(m["specversion"]) // what is not a string is not a version
	e, err := ofVersion(version)
	if err != nil {
		return Event{}, err
	}
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if err := m.setAttribute(&e, name); err != nil {
			return Event{}, err
		}
	}
	if err := m.setData(&e); err != nil {
		return Event{}, err
	}
	return e, validate(&e)
}

func (m members) setAttribute(e *Event, name string) error {
	value := m[name]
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
	data, encoded := m["data"], m["data_base64"]
	if isOld(e) && strings.EqualFold(string(m["datacontentencoding"]), `"base64"`) {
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
		e.DataEncoded = data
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
	text, err := jsontext.AppendUnquote(nil, value)
	return string(text), err
}
