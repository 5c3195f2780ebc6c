package event

import (
	"bytes"
	"encoding/base64"
	"strings"
	"unicode/utf8"

	ce "github.com/cloudevents/sdk-go/v2/event"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/epilog-k8s/epilog/shared/object"
)

// ToJSON writes an event in the JSON format of version 1.0, on one line. The SDK
// would copy data as it came, with its line breaks and whether or not it is JSON.
func ToJSON(e *Event) ([]byte, error) {
	bare := Event{Context: attributesV1(e)}
	line, err := bare.MarshalJSON()
	if err != nil || len(e.Data()) == 0 {
		return line, err
	}

	line = line[:len(line)-1]
	data := jsontext.Value(bytes.Clone(e.Data()))
	switch {
	case IsJSON(e.DataContentType()) && utf8.Valid(data) && data.Compact(object.JSON) == nil && data.Kind() != 'n':
		line = append(append(line, `,"data":`...), data...)
	case strings.HasPrefix(e.DataContentType(), "text/") && !IsJSON(e.DataContentType()) && utf8.Valid(data):
		line, err = jsontext.AppendQuote(append(line, `,"data":`...), e.Data())
	default:
		line = append(base64.StdEncoding.AppendEncode(append(line, `,"data_base64":"`...), e.Data()), '"')
	}
	return append(line, '}'), err
}

// attributesV1 converts to version 1.0, which reserves more names than 0.3 and wants a schema's address to be absolute.
func attributesV1(e *Event) *ce.EventContextV1 {
	attributes := e.Context.Clone().AsV1()
	delete(attributes.Extensions, "data")
	delete(attributes.Extensions, "dataschema")
	if schema := attributes.DataSchema; schema != nil && !schema.IsAbs() {
		attributes.DataSchema = nil
		_ = attributes.SetExtension("schemaurl", schema.String()) // the name is valid
	}
	return attributes
}
