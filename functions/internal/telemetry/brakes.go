package telemetry

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/metric"

	"github.com/epilog-k8s/epilog/shared/state"
)

// MeasureBrakes registers a gauge for each brake that is not nil. They are read when scraped, so that they tell even when nothing is due.
func (t *Telemetry) MeasureBrakes(pause *state.Pause, budget *state.Budget, handlers []string) error {
	var errs []error
	gauge := func(name, help string, read func(context.Context) int) {
		_, err := t.meters.Meter("epilog").Int64ObservableGauge(name, metric.WithDescription(help),
			metric.WithInt64Callback(func(ctx context.Context, o metric.Int64Observer) error {
				o.Observe(int64(read(ctx)))
				return nil
			}))
		errs = append(errs, err)
	}
	if pause != nil {
		gauge("epilog.paused", "1 while a handler of this process is paused, or it cannot tell", func(ctx context.Context) int {
			paused, err := pause.Paused(ctx)
			if err != nil || slices.ContainsFunc(handlers, paused.Stops) {
				return 1
			}
			return 0
		})
	}
	if budget != nil {
		gauge("epilog.budget.remaining", "Changes that may still be made this hour; 0 if the budget cannot be read", func(ctx context.Context) int {
			left, _ := budget.Left(ctx)
			return left
		})
	}
	return errors.Join(errs...)
}
