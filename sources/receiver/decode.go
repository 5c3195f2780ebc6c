package receiver

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	ce "github.com/cloudevents/sdk-go/v2/event"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/object"
)

// MaxBody is the limit on a request's body. Kubernetes stores objects of up to
// 1.5 MiB and accepts 3 MiB, which leaves room for JSON and an envelope.
const MaxBody = 8 << 20

// trustedLength is the most memory set aside on the word of a Content-Length.
const trustedLength = 256 << 10

var errTooLarge = fmt.Errorf("the body is over the limit of %d MiB", MaxBody>>20)

// decode returns all of a request's events, or none and the reason.
func decode(w http.ResponseWriter, request *http.Request) ([]event.Event, *refusal) {
	parse, err := parserFor(request.Header)
	if err != nil {
		return nil, &refusal{status: http.StatusUnsupportedMediaType, cause: err}
	}
	body, refused := readBody(w, request)
	if refused != nil {
		return nil, refused
	}
	events, err := parse(body)
	if err != nil {
		return nil, &refusal{status: http.StatusBadRequest, cause: fmt.Errorf("not a valid CloudEvent: %w", err)}
	}
	return events, nil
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

func readBody(w http.ResponseWriter, request *http.Request) ([]byte, *refusal) {
	if request.ContentLength > MaxBody {
		return nil, &refusal{status: http.StatusRequestEntityTooLarge, cause: errTooLarge}
	}
	body := bytes.NewBuffer(make([]byte, 0, min(request.ContentLength, trustedLength)+bytes.MinRead+1))
	_, err := body.ReadFrom(http.MaxBytesReader(w, request.Body, MaxBody))
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case err == nil:
		return body.Bytes(), nil
	case tooLarge:
		return nil, &refusal{status: http.StatusRequestEntityTooLarge, cause: errTooLarge}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &refusal{status: http.StatusServiceUnavailable, cause: errors.New("the body did not arrive in time")}
	default:
		return nil, &refusal{status: http.StatusBadRequest, cause: fmt.Errorf("cannot read the body: %w", err)}
	}
}
