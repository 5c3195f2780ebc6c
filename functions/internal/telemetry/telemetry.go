// Package telemetry sets up logs, metrics and traces the way that Knative's own components do.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"k8s.io/apimachinery/pkg/util/uuid"
	"knative.dev/pkg/observability"
	"knative.dev/pkg/observability/metrics"
	"knative.dev/pkg/observability/tracing"
)

const flushFor = 3 * time.Second

// Telemetry is a process's metrics and traces.
type Telemetry struct {
	meters  *metrics.MeterProvider
	tracers *tracing.TracerProvider
	// Measuring and Tracing say whether anything would receive them.
	Measuring, Tracing bool
}

// Start reads K_OBSERVABILITY_CONFIG. A metrics address overrides it with a Prometheus endpoint.
func Start(ctx context.Context, service, metricsAddress string, log *slog.Logger) (*Telemetry, error) {
	config := observability.DefaultConfig()
	if text := os.Getenv("K_OBSERVABILITY_CONFIG"); text != "" {
		if err := json.Unmarshal([]byte(text), config, jsonv1.FormatDurationAsNano(true)); err != nil {
			return nil, fmt.Errorf("K_OBSERVABILITY_CONFIG: %w", err)
		}
	}
	if metricsAddress != "" {
		config.Metrics = metrics.Config{Protocol: metrics.ProtocolPrometheus, Endpoint: metricsAddress}
	}
	if err := errors.Join(config.Metrics.Validate(), config.Tracing.Validate()); err != nil {
		return nil, fmt.Errorf("K_OBSERVABILITY_CONFIG: %w", err)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("cannot export telemetry", "error", err.Error()) }))

	// Each process pushes series of its own, so that replicas do not overwrite each other's.
	self := resource.NewSchemaless(attribute.String("service.name", service), attribute.String("service.instance.id", string(uuid.NewUUID())))
	t := &Telemetry{Measuring: config.Metrics.Protocol != metrics.ProtocolNone, Tracing: config.Tracing.Protocol != tracing.ProtocolNone}
	var err error
	if t.meters, err = metrics.NewMeterProvider(ctx, config.Metrics, sdkmetric.WithResource(self)); err != nil {
		return nil, fmt.Errorf("metrics: %w", err)
	}
	if t.tracers, err = tracing.NewTracerProvider(ctx, config.Tracing, sdktrace.WithResource(self)); err != nil {
		return nil, fmt.Errorf("tracing: %w", err)
	}
	return t, nil
}

// Close pushes what is left, which for a Service that scales to zero may be all there is.
func (t *Telemetry) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), flushFor)
	defer cancel()
	return errors.Join(t.tracers.Shutdown(ctx), t.meters.Shutdown(ctx))
}
