package receiver

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/cloudevents/sdk-go/v2/binding/format"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/sources/internal/input"
)

// maxBatch is the limit on the events in a batch. Even the smallest events of an ApiServerSource reach maxBody first.
const maxBatch = 25_000

var errLongBatch = errors.New("the batch is over the limit of 25,000 events")

// readEvents returns all of a request's events, or none and the reason.
func readEvents(w http.ResponseWriter, request *http.Request, reserved *reservation) ([]event.Event, *refusal) {
	parse, err := parserFor(request.Header)
	if err != nil {
		return nil, &refusal{status: http.StatusUnsupportedMediaType, cause: err}
	}
	body, refused := reserved.readBody(w, request)
	if refused != nil {
		return nil, refused
	}
	events, err := parse(bytes.TrimPrefix(body, []byte("\uFEFF")))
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

// parserFor chooses between structured, batch and binary mode, before any of the body is read.
func parserFor(header http.Header) (func([]byte) ([]event.Event, error), error) {
	if encoding := header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return nil, fmt.Errorf("cannot read Content-Encoding %.40q", encoding)
	}
	contentType := strings.ToLower(header.Get("Content-Type"))
	switch {
	case format.Lookup(contentType) == format.JSON:
		return func(body []byte) ([]event.Event, error) { return one(event.FromJSON(body)) }, nil
	case format.Lookup(contentType) == format.JSONBatch:
		return parseBatch, nil
	case format.IsFormat(contentType):
		return nil, fmt.Errorf("cannot read %.80q: only the JSON format is supported", contentType)
	case header.Get("Ce-Specversion") != "" || header.Get("Ce-Type") != "":
		return func(body []byte) ([]event.Event, error) { return one(event.FromBinary("ce-", header, body)) }, nil
	default:
		return nil, errors.New("not a CloudEvent: send ce- headers, or Content-Type " + format.JSON.MediaType())
	}
}

func one(e event.Event, err error) ([]event.Event, error) { return []event.Event{e}, err }

// parseBatch reads one event at a time, so that it can stop at the limit or at the first bad one.
// sdk-go would decode the whole array first.
func parseBatch(body []byte) ([]event.Event, error) {
	in := jsontext.NewDecoder(bytes.NewBuffer(body), object.JSON)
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
