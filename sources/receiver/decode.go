package receiver

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"

	ce "github.com/cloudevents/sdk-go/v2/event"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/input"
	"github.com/epilog-k8s/epilog/shared/object"
)

// maxBatch is more of ApiServerSource's smallest events than fit in a body.
const maxBatch = 25_000

var errLongBatch = errors.New("the batch is over the limit of 25,000 events")

// decode returns all of a request's events, or none and the reason.
func decode(w http.ResponseWriter, request *http.Request, held *share) ([]event.Event, *refusal) {
	parse, err := parserFor(request.Header)
	if err != nil {
		return nil, &refusal{status: http.StatusUnsupportedMediaType, cause: err}
	}
	body, refused := held.readBody(w, request)
	if refused != nil {
		return nil, refused
	}
	events, err := parse(body)
	for i := 0; err == nil && i < len(events); i++ {
		err = input.CheckValues(events[i].Data())
	}
	switch {
	case err == nil:
		return events, nil
	case errors.Is(err, errLongBatch), errors.Is(err, input.ErrTooManyValues):
		return nil, &refusal{status: http.StatusRequestEntityTooLarge, cause: err}
	default:
		return nil, &refusal{status: http.StatusBadRequest, cause: fmt.Errorf("not a valid CloudEvent: %w", err)}
	}
}

func parserFor(header http.Header) (func([]byte) ([]event.Event, error), error) {
	if encoding := header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return nil, fmt.Errorf("cannot read Content-Encoding %.40q", encoding)
	}
	mediaType, _, _ := strings.Cut(strings.ToLower(header.Get("Content-Type")), ";")
	switch mediaType = strings.TrimSpace(mediaType); {
	case mediaType == ce.ApplicationCloudEventsJSON:
		return func(body []byte) ([]event.Event, error) { return one(event.FromJSON(withoutBOM(body))) }, nil
	case mediaType == ce.ApplicationCloudEventsBatchJSON:
		return batch, nil
	case strings.HasPrefix(mediaType, "application/cloudevents"):
		return nil, fmt.Errorf("cannot read %.80q: only the JSON format is supported", mediaType)
	case header.Get("Ce-Specversion") != "" || header.Get("Ce-Type") != "":
		return func(body []byte) ([]event.Event, error) {
			return one(event.FromBinary("ce-", header, withoutBOM(body)))
		}, nil
	default:
		return nil, errors.New("not a CloudEvent: send ce- headers, or Content-Type " + ce.ApplicationCloudEventsJSON)
	}
}

func one(e event.Event, err error) ([]event.Event, error) { return []event.Event{e}, err }

// batch reads one member at a time, so that an array of anything else costs nothing.
func batch(body []byte) ([]event.Event, error) {
	in := jsontext.NewDecoder(bytes.NewBuffer(withoutBOM(body)), object.JSON)
	if open, err := in.ReadToken(); err != nil || open.Kind() != '[' {
		return nil, errors.New("a batch is a JSON array")
	}
	var events []event.Event
	for in.PeekKind() != ']' {
		member, err := in.ReadValue()
		if err != nil {
			return nil, object.Unquoted(err)
		}
		if len(events) == maxBatch {
			return nil, errLongBatch
		}
		e, err := event.FromJSON(member)
		if err != nil {
			return nil, fmt.Errorf("event %d of the batch: %w", len(events)+1, err)
		}
		events = append(events, e)
	}
	if _, err := in.ReadToken(); err != nil || len(bytes.TrimSpace(in.UnreadBuffer())) > 0 {
		return nil, errors.New("a batch is one JSON array, with nothing after it")
	}
	return events, nil
}

func withoutBOM(body []byte) []byte { return bytes.TrimPrefix(body, []byte("\uFEFF")) }
