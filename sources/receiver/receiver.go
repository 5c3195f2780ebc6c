// Package receiver takes CloudEvents over HTTP, and answers the way that Knative's senders need.
package receiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
)

const (
	// maxInFlight is how many requests are worked on at once. Others get 429.
	maxInFlight = 128
	// maxErrorBody keeps well under the 768 bytes beyond which Knative's
	// in-memory dispatcher crashes when it dead-letters the answer.
	maxErrorBody = 600
)

var errBusy = fmt.Errorf("the requests in flight are at the limit of %d", maxInFlight)

// Sink handles the events that arrive. An error means that the event is unusable.
type Sink interface {
	Handle(ctx context.Context, e *event.Event) (engine.Outcome, error)
}

// BatchSink is a Sink that takes all of a request's events in one call.
type BatchSink interface {
	HandleAll(ctx context.Context, events []event.Event) engine.Outcome
}

// Receiver is an http.Handler for binary, structured and batched CloudEvents.
type Receiver struct {
	// Senders, if set, are the only ones who may send events.
	Senders *Senders

	sink   Sink
	log    *slog.Logger
	slots  chan struct{}
	memory memoryLimit
}

// New returns a receiver.
func New(sink Sink, log *slog.Logger) *Receiver {
	return &Receiver{sink: sink, log: log, slots: make(chan struct{}, maxInFlight), memory: newMemoryLimit()}
}

// refusal is an answer other than success.
type refusal struct {
	status int
	cause  error
	wait   time.Duration
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	defer func() {
		// net/http would drop the connection and log the panic's value, which may quote an event's data.
		if problem := recover(); problem != nil {
			r.log.Error("panic while handling an event", "stack", string(debug.Stack()))
			refuse(w, &refusal{status: http.StatusServiceUnavailable, cause: errors.New("epilog failed on this event")})
		}
	}()
	reply, refused := r.receive(w, request)
	switch {
	case refused != nil:
		refuse(w, refused)
	case reply != nil:
		// The status must be 200, because a Broker ignores a reply that comes with 202.
		if err := cehttp.WriteResponseWriter(request.Context(), binding.ToMessage(reply), http.StatusOK, w); err != nil {
			r.log.Warn("cannot reply; the next ping resumes the sweep", "error", err.Error())
		}
	}
	// Otherwise the answer is 200 without a body, because a Broker treats text in a 2xx answer as a failure.
}

func (r *Receiver) receive(w http.ResponseWriter, request *http.Request) (reply *event.Event, refused *refusal) {
	if request.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return nil, &refusal{status: http.StatusMethodNotAllowed, cause: errors.New("send CloudEvents with POST")}
	}
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	default:
		return nil, &refusal{status: http.StatusTooManyRequests, cause: errBusy}
	}

	if r.Senders != nil {
		if refused := r.Senders.check(request); refused != nil {
			return nil, refused
		}
	}

	reserved := reservation{limit: r.memory}
	defer reserved.release()
	events, refused := readEvents(w, request, &reserved)
	if batcher, ok := r.sink.(BatchSink); ok && len(events) > 0 {
		outcome := batcher.HandleAll(request.Context(), events)
		outcome.Log(r.log, events[0].ID())
		return nil, refusalFor(outcome, nil)
	}
	for i := range events {
		outcome, err := r.sink.Handle(request.Context(), &events[i])
		outcome.Log(r.log, events[i].ID())
		reply = cmp.Or(outcome.Reply, reply)
		// If one event is unusable and another needs a retry, the answer asks for the retry.
		if next := refusalFor(outcome, err); next != nil && (refused == nil || next.retriable() && !refused.retriable()) {
			refused = next
		}
	}
	return reply, refused
}

func refusalFor(outcome engine.Outcome, unusable error) *refusal {
	switch {
	case unusable != nil:
		return &refusal{status: http.StatusBadRequest, cause: unusable}
	case outcome.Retry == nil:
		return nil
	case outcome.Retry.Cause == fault.Throttled:
		return &refusal{status: http.StatusTooManyRequests, cause: outcome.Retry, wait: outcome.Retry.RetryAfter}
	default:
		// The status is never 500, which Knative's sources do not retry.
		return &refusal{status: http.StatusServiceUnavailable, cause: outcome.Retry, wait: outcome.Retry.RetryAfter}
	}
}

func (r *refusal) retriable() bool {
	return r.status == http.StatusTooManyRequests || r.status == http.StatusServiceUnavailable
}

func refuse(w http.ResponseWriter, r *refusal) {
	if r.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if r.retriable() {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(max(r.wait, time.Second).Seconds()))))
	}
	text := r.cause.Error()
	http.Error(w, strings.ToValidUTF8(text[:min(len(text), maxErrorBody)], ""), r.status)
}
