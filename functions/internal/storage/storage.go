// Package storage connects event stores to the programs that write them. It is
// apart from the rest of the runtime so that other functions need not link S3's client.
package storage

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/epilog-k8s/epilog/functions/internal/settings"
	"github.com/epilog-k8s/epilog/shared/archive"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// Options is the settings.Extension that archives Workloads.
type Options struct {
	archive string
	whole   bool
}

// AddFlags implements settings.Extension.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.archive, "archive", "", "Store each Workload at this `location` before deleting it: a folder or s3://BUCKET/PREFIX")
	o.addWholeFlag(flags)
}

func (o *Options) addWholeFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&o.whole, "store-whole-objects", false, "Store whole objects, environment values and commands included, not just the allowlisted fields")
}

// Check implements settings.Extension.
func (o *Options) Check(ctx context.Context) error {
	return CheckLocation(ctx, "--archive", o.archive)
}

// CheckLocation refuses a flag's location, if it was given, that no store can be opened at.
func CheckLocation(ctx context.Context, flag, location string) error {
	if location == "" {
		return nil
	}
	if err := archive.Check(ctx, location); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

// Repeat returns the flags that make another command archive alike.
func (o *Options) Repeat() []string {
	switch {
	case o.archive == "":
		return nil
	case o.whole:
		return []string{"--archive", o.archive, "--store-whole-objects"}
	default:
		return []string{"--archive", o.archive}
	}
}

// Extend implements settings.Extension.
func (o *Options) Extend(ctx context.Context, live *settings.Live) error {
	if o.archive == "" || !live.Applies() {
		return nil
	}
	store, err := archive.Open(ctx, o.archive, o.whole)
	if err != nil {
		return fmt.Errorf("--archive: %w", err)
	}
	client := live.Client
	live.Config.Archive = &engine.Archive{DryRun: client.DryRun()}
	live.Config.Archive.Store = func(ctx context.Context, head *object.Head) error {
		whole, err := client.GetWhole(ctx, head.Ref())
		if err != nil {
			return err
		}
		// The delete is pinned to the state that was decided on, so the copy must be of that state.
		if read, err := object.Identify(whole); err != nil || read.UID != head.UID || read.ResourceVersion != head.ResourceVersion {
			return fault.New(fault.Conflict, "the object changed after it was read")
		}
		e := event.ForObject("epilog.dev/archive", handler.Updated, head.APIVersion, head.Ref(), whole, client.Now())
		e.SetID(string(head.UID) + "-" + head.ResourceVersion) // a second copy is then a duplicate
		return store.Append(ctx, e)
	}
	return nil
}

// Record stores every event that the engine sees, until stop is called.
func (o *Options) Record(ctx context.Context, location string, config *engine.Config, log *slog.Logger) (stop func(), err error) {
	events, err := archive.Open(ctx, location, o.whole)
	if err != nil {
		return nil, fmt.Errorf("--record: %w", err)
	}
	recorder, seen := archive.NewRecorder(events, log), config.OnEvent
	config.OnEvent = func(e *event.Event, relevant bool) {
		if recorder.Record(e); seen != nil {
			seen(e, relevant)
		}
	}
	return recorder.Close, nil
}
