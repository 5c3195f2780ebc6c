package command

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/epilog-k8s/epilog/functions/internal/report"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/sources/stored"
)

const (
	liveWorkers = 8
	// remembered bounds the names and findings that are kept to avoid repeating them.
	remembered = 100_000
)

// liveReplay takes nothing from an event but the name of an object to look at, so its age does not matter.
func (r *replayCommand) liveReplay(ctx context.Context, records iter.Seq[stored.Record]) error {
	live, err := r.checkedLive(ctx)
	if err != nil {
		return err
	}
	printer := report.NewPrinter(r.progress.Above(r.Out), r.format)
	defer reportTo(&live, once(printer.Print))()
	d := engine.New(live.Config)

	var failed atomic.Bool
	workers, working := errgroup.WithContext(ctx)
	workers.SetLimit(liveWorkers)
	handle := func(record stored.Record, e *event.Event) error {
		outcome, err := d.Handle(working, e)
		if err != nil {
			r.complain(&record, err)
		}
		failed.CompareAndSwap(false, outcome.Failed)
		if fault.Is(outcome.Err, fault.Unreachable) || fault.Is(outcome.Err, fault.Forbidden) {
			return outcome.Err // the rest would meet it too
		}
		if outcome.Err != nil && working.Err() == nil {
			r.complain(&record, outcome.Err)
		}
		return nil
	}

	var ping *stored.Record
	looked := lru.New(remembered)
	for record := range records {
		if record.Event.Type() == event.WorkType {
			work, err := event.ParseWork(&record.Event)
			if err != nil {
				r.complain(&record, err)
			}
			if work.Sweeps() {
				ping = &record
			}
			if fresh := inPlaceOf(&record.Event, work.Only(firstTimeIn(looked))); fresh != nil {
				workers.Go(func() error { return handle(record, fresh) })
			}
		}
		hint, aboutObject, err := event.ParseHint(&record.Event)
		if err != nil {
			r.complain(&record, err)
		} else if event.Sweeps(record.Event.Type()) {
			ping = &record
		}
		if working.Err() != nil {
			break
		}
		if _, repeated := looked.Get(hint.Ref); aboutObject && !repeated {
			looked.Add(hint.Ref, nil)
			workers.Go(func() error { return handle(record, hint.AsReference(&record.Event)) })
		}
		if aboutObject && hint.How == handler.Deleted { // there is nothing left to look at, but others may have depended on it
			workers.Go(func() error { return handle(record, &record.Event) })
		}
	}
	err = workers.Wait()
	if working = ctx; err == nil && ping != nil { // one sweep answers them all
		ping.Event.SetType(event.PingType)
		err = handle(*ping, &ping.Event)
	}

	tally, printErr := printer.Flush()
	out := r.prose(tally)
	fmt.Fprintf(out, "Replayed %s against %s: %s.\n", count(int(r.read.Load()), "event"), live.Config.Scope, tally)
	if tally.Planned > 0 {
		fmt.Fprintln(out, runAgainToApply)
	}
	if err == nil && failed.Load() {
		err = errReported
	}
	return cmp.Or(printErr, err)
}

// firstTimeIn passes each of a handler's subjects once.
func firstTimeIn(looked *lru.Cache) func(string, event.Subject) bool {
	type key struct {
		handler string
		subject event.Subject
	}
	return func(name string, subject event.Subject) bool {
		_, repeated := looked.Get(key{name, subject})
		looked.Add(key{name, subject}, nil)
		return !repeated
	}
}

// once drops a finding that has been reported before, as when many events are about one pod group.
func once(report func(handler.Finding)) func(handler.Finding) {
	type key struct {
		uid                   types.UID
		name, handler, reason string
		action                handler.Action
		state                 handler.State
	}
	var mu sync.Mutex
	reported := lru.New(remembered)
	return func(f handler.Finding) {
		mu.Lock()
		defer mu.Unlock()
		k := key{f.UID, f.Name, f.Handler, f.Reason, f.Action, f.State}
		if _, repeated := reported.Get(k); !repeated {
			reported.Add(k, nil)
			report(f)
		}
	}
}
