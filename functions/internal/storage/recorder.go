package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/epilog-k8s/epilog/functions/internal/service"
	"github.com/epilog-k8s/epilog/functions/internal/settings"
	"github.com/epilog-k8s/epilog/functions/internal/telemetry"
	"github.com/epilog-k8s/epilog/shared/archive"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/sources/receiver"
)

// RecorderName is the function's name everywhere.
const RecorderName = "recorder"

// Recorder is the function that stores every event that it receives. It needs a cluster only to check senders.
func Recorder(ctx context.Context, args []string) error {
	var (
		options    Options
		http       service.HTTP
		connection settings.Connection
		location   string
	)
	flags := pflag.NewFlagSet(RecorderName, pflag.ContinueOnError)
	flags.StringVar(&location, "record", "", "Store events at this `location`: a folder or s3://BUCKET/PREFIX")
	options.addWholeFlag(flags)
	http.AddFlags(flags)
	connection.AddClusterFlags(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}
	if err := errors.Join(settings.FromEnvironment(flags), http.Check()); err != nil {
		return err
	}
	if location == "" {
		return errors.New("say where to store events, with --record or EPILOG_RECORD")
	}

	log, err := telemetry.NewLogger(RecorderName)
	if err != nil {
		return err
	}
	events, err := archive.Open(ctx, location, options.whole)
	if err != nil {
		return fmt.Errorf("--record: %w", err)
	}
	defer events.Close()

	front := receiver.New(sink{events}, log)
	if http.ChecksSenders() {
		client, _, err := connection.Connect()
		if err != nil {
			return err
		}
		front.Senders = http.Senders(client)
	}
	return http.Serve(ctx, front, func(address slog.Attr) { log.Info("listening", address, "store", archive.Name(location)) })
}

// sink acknowledges an event only once it is durable. It never replies, so nothing can loop through it.
type sink struct{ *archive.Store }

func (s sink) Handle(ctx context.Context, e *event.Event) (engine.Outcome, error) {
	return s.HandleAll(ctx, []event.Event{*e}), nil
}

func (s sink) HandleAll(ctx context.Context, events []event.Event) engine.Outcome {
	err := s.Append(ctx, events...)
	return engine.Outcome{Err: err, Retry: fault.Of(err)}
}
