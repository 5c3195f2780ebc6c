package stored

import (
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/object"
)

// fromKcat reads a Kafka record that carries an event in binary or structured mode.
func fromKcat(text []byte) (event.Event, error) {
	var record struct {
		Millis  int64          `json:"ts"`
		Headers jsontext.Value `json:"headers"`
		Payload string         `json:"payload"`
	}
	if err := json.Unmarshal(text, &record, object.JSON); err != nil {
		return event.Event{}, object.Unquoted(err)
	}
	headers, err := kcatHeaders(record.Headers)
	if err != nil {
		return event.Event{}, err
	}

	var e event.Event
	switch {
	case headers["ce_specversion"] != nil:
		e, err = event.FromBinary("ce_", headers, []byte(record.Payload))
	case record.Payload == "":
		err = errors.New("the Kafka record has no ce_specversion header and no payload")
	default:
		e, err = event.FromJSON([]byte(record.Payload))
	}
	if err == nil && e.Time().IsZero() && record.Millis > 0 {
		e.SetTime(time.UnixMilli(record.Millis))
	}
	return e, err
}

// kcatHeaders reads either of kcat's forms: names and values in turn, or a map.
func kcatHeaders(value jsontext.Value) (map[string][]string, error) {
	var flat []string
	if value.Kind() == '{' {
		var named map[string]jsontext.Value
		if err := json.Unmarshal(value, &named, object.JSON); err != nil {
			return nil, object.Unquoted(err)
		}
		for name, values := range named {
			texts, err := oneOrMany(values)
			if err != nil {
				return nil, err
			}
			for _, text := range texts {
				flat = append(flat, name, text)
			}
		}
	} else if texts, err := oneOrMany(value); err != nil || len(texts)%2 != 0 {
		return nil, errHeaders
	} else {
		flat = texts
	}

	headers := map[string][]string{}
	for i := 0; i < len(flat); i += 2 {
		name := strings.ToLower(flat[i])
		headers[name] = append(headers[name], flat[i+1])
	}
	return headers, nil
}

var errHeaders = errors.New("the Kafka record's headers are not names and values")

func oneOrMany(value jsontext.Value) (texts []string, err error) {
	if value.Kind() == '"' {
		value = append(append(jsontext.Value("["), value...), ']')
	}
	if value != nil && json.Unmarshal(value, &texts, object.JSON) != nil {
		return nil, errHeaders
	}
	return texts, nil
}
