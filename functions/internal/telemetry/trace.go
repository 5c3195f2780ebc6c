package telemetry

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/sources/receiver"
)

var w3c propagation.TraceContext

// ContinueTraces lets the spans of a request join the trace in its headers.
func ContinueTraces(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		next.ServeHTTP(w, request.WithContext(w3c.Extract(request.Context(), propagation.HeaderCarrier(request.Header))))
	})
}

// Traced gives each event a span. An event's own traceparent wins over its request's.
func (t *Telemetry) Traced(sink receiver.Sink) receiver.Sink {
	return traced{sink, t.tracers.Tracer("epilog")}
}

type traced struct {
	sink   receiver.Sink
	tracer trace.Tracer
}

func (t traced) Handle(ctx context.Context, e *event.Event) (engine.Outcome, error) {
	ctx = w3c.Extract(ctx, propagation.MapCarrier{
		"traceparent": event.Extension(e, "traceparent"), "tracestate": event.Extension(e, "tracestate"),
	})
	ctx, span := t.tracer.Start(ctx, "process "+typeLabel(e), trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
		attribute.String("cloudevents.event_id", e.ID()), attribute.String("cloudevents.event_type", e.Type()),
		attribute.String("cloudevents.event_source", e.Source()), attribute.String("cloudevents.event_subject", e.Subject())))
	defer span.End()

	outcome, err := t.sink.Handle(ctx, e)
	if err != nil || outcome.Failed {
		span.SetStatus(codes.Error, "the event was unusable, a read failed or a write was refused")
	}
	if outcome.Reply != nil {
		carrier := propagation.MapCarrier{}
		w3c.Inject(ctx, carrier)
		for name, value := range carrier {
			outcome.Reply.SetExtension(name, value)
		}
	}
	return outcome, err
}
