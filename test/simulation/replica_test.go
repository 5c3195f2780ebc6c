package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/epilog-k8s/epilog/handlers/orphanpod"
	"github.com/epilog-k8s/epilog/handlers/orphanworkload"
	"github.com/epilog-k8s/epilog/handlers/podfinalizer"
	"github.com/epilog-k8s/epilog/handlers/slicereplacer"
	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/shared/writer"
)

// replica is one process of epilog. It does one event, ping or timer at a time.
type replica struct {
	name       string
	sim        *simulation
	dispatcher *dispatch.Dispatcher
	ctx        context.Context
	kill       context.CancelFunc

	busy    bool
	stalled int // until this step
	timers  []dispatch.Due
	event   *event.Event // the one in hand
	reads   reads        // of the decision in hand
}

// parts are what a replica is made of, so that a test can wrap them.
type parts struct {
	policy policy.Policy
	// handler wraps each handler.
	handler func(handler.Handler) handler.Handler
	store   writer.Store
}

func (s *simulation) newReplica(name string) *replica {
	r := &replica{name: name, sim: s}
	r.ctx, r.kill = context.WithCancel(context.Background())
	p := parts{policy: s.policy, store: store{r}, handler: func(h handler.Handler) handler.Handler { return h }}
	if s.sabotage != nil {
		s.sabotage(r, &p)
	}
	config := dispatch.Config{
		Source: source{r}, Report: r.report, Horizon: time.Hour, Serial: true,
		Writer: writer.Writer{Store: p.store, Scope: object.Scope{All: true}, Now: time.Now, Brakes: []writer.Brake{turnstile{r}}},
	}
	for _, newHandler := range []func(policy.Policy) handler.Handler{podfinalizer.New, slicereplacer.New, workloadgc.New, orphanworkload.New, orphanpod.New} {
		config.Handlers = append(config.Handlers, observed{p.handler(newHandler(p.policy)), r})
	}
	r.dispatcher = dispatch.New(config)
	return r
}

func (r *replica) start(e *event.Event, work func() dispatch.Outcome) {
	r.busy, r.event = true, e
	go func() {
		r.timers = append(r.timers, work().Later...)
		r.busy = false
	}()
}

func (r *replica) dispatch(e *event.Event) {
	r.start(e, func() dispatch.Outcome {
		outcome, err := r.dispatcher.Dispatch(r.ctx, e)
		if err != nil {
			panic(err) // the simulation sends only well-formed events
		}
		return outcome
	})
}

func (r *replica) ping() {
	r.sim.trace.note(object.Ref{}, "%s gets a ping", r.name)
	r.dispatch(new(event.New(event.PingType, "simulation", time.Now())))
}

func (r *replica) wake() {
	i := slices.IndexFunc(r.timers, func(due dispatch.Due) bool { return !due.At.After(time.Now()) })
	if i < 0 {
		return
	}
	due := r.timers[i]
	r.timers = slices.DeleteFunc(r.timers, func(other dispatch.Due) bool { return other.Task == due.Task })
	r.sim.tally[timerFired]++
	r.sim.trace.note(due.Subject(), "%s wakes for %s", r.name, due.Subject())
	r.start(nil, func() dispatch.Outcome { return r.dispatcher.Do(r.ctx, due) })
}

func (r *replica) report(f plan.Finding) {
	r.sim.mu.Lock()
	defer r.sim.mu.Unlock()
	r.sim.tally[feature(f.Handler+" "+string(f.State)+" "+f.Reason)]++
}

// observed marks where each decision begins.
type observed struct {
	handler.Handler
	replica *replica
}

func (o observed) Decide(ctx context.Context, v view.View, subject object.Ref, now time.Time) (plan.Plan, error) {
	o.replica.reads = noReads
	return o.Handler.Decide(ctx, v, subject, now)
}

// turnstile stops each of the writer's goroutines before its first request.
// They then go on one at a time, so two that send equal requests keep a fixed order.
type turnstile struct{ *replica }

func (t turnstile) Admit(_ context.Context, c plan.Change) *plan.Finding {
	// A replica that has crashed is refused its next request too.
	_ = t.request(request{verb: takeUp, ref: c.Target.Header().Ref(), detail: string(c.Action) + ", " + c.Reason})
	return nil
}

func (turnstile) Refund(context.Context, plan.Change) {}
