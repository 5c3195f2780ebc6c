// Package dispatch is the one path that every event takes, whatever its source:
//
//	Route    an event becomes tasks, at no cost if its payload shows that there is nothing to do
//	Do       a task becomes a plan, from live reads, and the writer carries the plan out
//	Sweep    a ping becomes a task for every object that needs one
package dispatch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/shared/turns"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/shared/writer"
)

// Config is what a Dispatcher is made of.
type Config struct {
	Handlers []handler.Handler
	Source   view.Source
	// Writer's scope and clock are the dispatcher's too.
	Writer writer.Writer
	// Report receives every finding. It is called from many goroutines.
	Report func(plan.Finding)
	// State, if set, makes backoff and a sweep's place outlive the process.
	State *state.Keeper
	// SweepDeadline is how long one ping may sweep. It needs State, to keep the place.
	SweepDeadline time.Duration
	// Progress, if set, is told how many objects of a kind a sweep has listed so far.
	Progress func(kind schema.GroupKind, listed int)
	// Seen, if set, is told of each event, and whether it called for any work.
	Seen func(e *event.Event, relevant bool)
	// Horizon is how far ahead the caller can keep a timer. Later work is left to a later sweep.
	Horizon time.Duration
	// Wake, if set, is given all work that falls due later, in place of Outcome.Later.
	Wake func(Due)
	// Thrifty leaves to the next sweep what would take an event a large listing. It is for processes that will make one.
	Thrifty bool
	// Serial makes a sweep decide one thing at a time, so that its findings come in a fixed order.
	Serial bool
}

// Dispatcher drives handlers. It is safe for concurrent use.
type Dispatcher struct {
	Config
	descriptions []handler.Description
	// turns keeps one process from racing itself.
	turns  turns.Turns[Task, Outcome]
	echoes echoes
}

// New returns a dispatcher.
func New(config Config) *Dispatcher {
	d := &Dispatcher{Config: config, echoes: newEchoes()}
	d.Writer.Collecting, d.Writer.Limiter = d.echoes.expect, writer.NewLimiter()
	for _, h := range config.Handlers {
		d.descriptions = append(d.descriptions, h.Describe())
	}
	return d
}

// Task is one piece of work. Equal tasks that wait together need to be done only once.
type Task struct {
	handler int
	subject object.Ref
	// look is set when the subject is an object that an event only referred to,
	// so that no handler has seen it yet.
	look handler.Sighting
	// panicked is where the handler panicked when it was shown the subject.
	panicked string
}

// Subject returns what the task is about.
func (t Task) Subject() object.Ref { return t.subject }

// Due is a task and the time before which it is pointless. The zero time means now.
type Due struct {
	Task
	At time.Time
}

// Dispatch does all that one event calls for. An error means that the event is
// unusable, so that sending it again will not help.
func (d *Dispatcher) Dispatch(ctx context.Context, e *event.Event) (Outcome, error) {
	ctx = WithEvent(ctx, e.ID())
	if event.Sweeps(e.Type()) {
		d.seen(e, true)
		return d.ping(ctx, e), nil
	}
	tasks, err := d.Route(e)
	var outcome Outcome
	for _, task := range tasks {
		outcome.merge(d.Do(ctx, task))
	}
	return outcome, err
}

// Route returns the tasks that an object event calls for. It makes no request.
func (d *Dispatcher) Route(e *event.Event) (tasks []Due, err error) {
	defer func() { d.seen(e, len(tasks) > 0) }()
	hint, ok, err := event.ParseHint(e)
	if err != nil {
		return nil, err
	}
	watched := func(w handler.Watch) bool { return w.Kind == hint.Ref.Kind }
	if !ok || hint.Ref.Namespace == "" || !d.Writer.Scope.Contains(hint.Ref.Namespace) ||
		!slices.ContainsFunc(d.descriptions, func(h handler.Description) bool { return slices.ContainsFunc(h.Watches, watched) }) {
		return nil, nil
	}
	obj, err := hint.Payload()
	switch {
	case err != nil:
		return nil, err
	case obj != nil && d.echoes.heard(hint.How, obj.Header()):
		return nil, nil
	case obj != nil:
		return d.Notice(hint.How, obj), nil
	case hint.How == handler.Deleted:
		return d.Notice(hint.How, object.Stub(hint.Ref)), nil
	default:
		return []Due{{Task: Task{subject: hint.Ref, look: hint.How}}}, nil
	}
}

func (d *Dispatcher) seen(e *event.Event, relevant bool) {
	if d.Seen != nil {
		d.Seen(e, relevant)
	}
}

// Notice shows an object to the handlers that asked for its kind, and returns the tasks that they call for.
func (d *Dispatcher) Notice(how handler.Sighting, obj object.Object) []Due {
	kind := obj.Header().GroupKind()
	var tasks []Due
	for i, wants := range d.descriptions {
		asked := slices.Contains(wants.Sweeps, kind)
		if how != handler.Listed {
			asked = slices.ContainsFunc(wants.Watches, func(w handler.Watch) bool { return w.Kind == kind })
		}
		if !asked {
			continue
		}
		if due, relevant := d.notice(i, how, obj); relevant {
			tasks = append(tasks, due)
		}
	}
	return tasks
}

// notice turns a handler's panic into a task that reports it, so that it stops no other handler or object.
func (d *Dispatcher) notice(i int, how handler.Sighting, obj object.Object) (due Due, relevant bool) {
	defer func() {
		if recover() != nil {
			due, relevant = Due{Task: Task{handler: i, subject: obj.Header().Ref(), panicked: panicSite()}}, true
		}
	}()
	cue, relevant := d.Handlers[i].Notice(how, obj)
	return Due{Task: Task{handler: i, subject: cue.Subject}, At: cue.NotBefore}, relevant
}

// Do does one task, or hands it back in Outcome.Later if it is not yet due.
func (d *Dispatcher) Do(ctx context.Context, due Due) Outcome {
	if due.At.After(d.Writer.Now()) {
		return Outcome{Later: d.later(due)}
	}
	for {
		outcome := d.turns.Share(due.Task, func() Outcome {
			if due.look != handler.Listed {
				return d.look(ctx, due.subject, due.look)
			}
			return d.doAlone(ctx, due.Task)
		})
		// The work was done for whoever asked first, who may have given up.
		if outcome.Retry == nil || outcome.Retry.Cause != fault.Interrupted || ctx.Err() != nil {
			return outcome
		}
	}
}

// doAlone does a task outside a sweep, unless its handler is backing off.
func (d *Dispatcher) doAlone(ctx context.Context, task Task) Outcome {
	name := d.descriptions[task.handler].Name
	var record state.Record
	if d.State != nil && !d.descriptions[task.handler].RunsJobs {
		record = d.State.Load(ctx, name)
	}
	if held := record.Backoff.Holds(d.Writer.Now()); held != nil {
		return Outcome{Retry: held}
	}
	p := d.newPass(map[int]*recordUpdate{task.handler: {before: record}})
	if d.Thrifty {
		ctx = view.Thrifty(ctx)
	}
	outcome := p.run(ctx, task, d.Source.View(), nil)
	outcome.found = int(p.found.Load())
	if update := p.updates[task.handler]; d.State != nil && update.changesRecord() {
		record = d.State.Update(ctx, name, func(r *state.Record) { update.applyTo(r, d.Writer.Now()) })
		update.tellWaits(&outcome, record, d.Writer.Now())
	}
	return outcome
}

type eventKey struct{}

// WithEvent makes the findings of the work under ctx name the CloudEvent that caused them.
func WithEvent(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, eventKey{}, id)
}

func (d *Dispatcher) later(due Due) []Due {
	if d.Wake != nil {
		d.Wake(due)
		return nil
	}
	if due.At.Sub(d.Writer.Now()) > d.Horizon {
		return nil
	}
	return []Due{due}
}

// look reads the object that a Reference-mode event names, and goes on as if the event had carried it.
func (d *Dispatcher) look(ctx context.Context, ref object.Ref, how handler.Sighting) Outcome {
	var outcome Outcome
	obj, err := d.Source.View().Get(ctx, ref)
	if err != nil {
		if fault.CauseOf(err).Failure() {
			outcome.fail(fmt.Errorf("read %s: %w", ref, err))
		}
		return outcome
	}
	for _, task := range d.Notice(how, obj) {
		outcome.merge(d.Do(ctx, task))
	}
	return outcome
}

// RunsJobs reports whether the task's handler does.
func (d *Dispatcher) RunsJobs(task Task) bool { return d.descriptions[task.handler].RunsJobs }

// Watches returns what the handlers must be shown, each once.
func (d *Dispatcher) Watches() []handler.Watch {
	var all []handler.Watch
	for _, wants := range d.descriptions {
		for _, w := range wants.Watches {
			if !slices.Contains(all, w) {
				all = append(all, w)
			}
		}
	}
	// A watch of a whole kind covers the narrower ones.
	return slices.DeleteFunc(slices.Clone(all), func(w handler.Watch) bool {
		return w.Selector != "" && slices.Contains(all, handler.Watch{Kind: w.Kind})
	})
}
