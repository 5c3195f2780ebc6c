package event

import (
	"bytes"
	"strings"
	"unicode/utf8"

	ce "github.com/cloudevents/sdk-go/v2/event"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/epilog-k8s/epilog/shared/object"
)

// ToJSON writes an event in the JSON format of version 1.0, on one line.
//
// sdk-go copies JSON data as it is, line breaks and faults included, and writes "+json" data as
// text. So JSON is compacted first, and data that would not read back the same goes into base64.
func ToJSON(e *Event) ([]byte, error) {
	out := Event{Context: attributesV1(e)}
	if len(e.Data()) == 0 {
		return out.MarshalJSON()
	}

	out.DataEncoded, out.DataBase64 = e.Data(), true
	switch name := mediaType(e.DataContentType()); {
	case !utf8.Valid(e.Data()):
	case name == "", name == ce.ApplicationJSON, name == ce.TextJSON:
		compact := jsontext.Value(bytes.Clone(e.Data()))
		if err := compact.Compact(object.JSON); err == nil && compact.Kind() != 'n' {
			out.DataEncoded, out.DataBase64 = compact, false
		}
	case strings.HasPrefix(name, "text/") && !isJSON(name):
		out.DataBase64 = false
	}
	return out.MarshalJSON()
}

// attributesV1 converts to version 1.0, which reserves more names than 0.3 and wants a schema's address to be absolute.
func attributesV1(e *Event) *ce.EventContextV1 {
	attributes := e.Context.Clone().AsV1()
	delete(attributes.Extensions, "data")
	delete(attributes.Extensions, "dataschema")
	if schema := attributes.DataSchema; schema != nil && !schema.IsAbs() {
		attributes.DataSchema = nil
		_ = attributes.SetExtension("schemaurl", schema.String()) // The name is valid.
	}
	return attributes
}
