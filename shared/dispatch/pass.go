package dispatch

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/epilog-k8s/epilog/shared/brakes"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/shared/writer"
)

const (
	// maxAttempts bounds how often one task is decided afresh.
	maxAttempts = 5
	// maxRounds bounds how often a plan may ask for another at once, so that one busy Job cannot keep a request for ever.
	maxRounds = 50
	// defaultPause is the wait when the API server pushes back without saying for how long.
	defaultPause = time.Second
	// clockSlack is how far the clock may be corrected under a decision that stands.
	clockSlack = 2 * time.Second
)

// pass is the work for one event or one sweep.
type pass struct {
	*Dispatcher
	session *writer.Session
	steady  *view.Steady
	// updates has an entry for each handler that takes part.
	updates map[int]*recordUpdate
	// patientUntil lets a sweep wait out push-back. An event's sender does its own retrying.
	patientUntil time.Time
	// served counts the tasks that have ended without push-back, and found the related objects that decisions were given.
	served, found atomic.Int64
}

func (d *Dispatcher) newPass(updates map[int]*recordUpdate) *pass {
	return &pass{Dispatcher: d, session: d.Writer.Begin(), steady: &view.Steady{View: d.Source.View()}, updates: updates}
}

// run decides and applies. After a conflict it reads and decides again; it never resends.
// A sweep's review is shown each plan before it is applied, and may put it off.
func (p *pass) run(ctx context.Context, task Task, v view.View, review func(*plan.Plan) (proceed bool)) (outcome Outcome) {
	update := p.updates[task.handler]
	for attempt, round := 1, 1; ; v = p.Source.View() {
		served := p.served.Load()
		decision := p.decide(ctx, task, v)
		if review != nil && !review(&decision) {
			return outcome
		}
		findings := append(p.session.Apply(ctx, decision, brakes.Hold(p.steady.Behind(v)), update.guard(p.Writer.Now())), decision.Notes...)
		if len(findings) > 0 && findings[0].Action != plan.None && findings[0].Cause() == fault.Deferred {
			if review != nil {
				outcome.deferred = true
				return outcome
			}
			outcome.Retry = findings[0].Fault
		}
		pushed := slices.ContainsFunc(findings, func(f plan.Finding) bool { return pushedBack(f.Cause()) })
		retry := attempt < maxAttempts && p.worthRepeating(ctx, findings)
		unfinished := decision.Again && p.Writer.Store != nil && !slices.ContainsFunc(findings, stoppedChange)
		again := retry || unfinished && round < maxRounds

		for _, finding := range findings {
			if finding.Action == plan.Finish && (finding.State == plan.Applied || finding.State == plan.Planned) {
				finish := plan.Change{Action: plan.Finish, Target: finding.Object, Why: finding.Why}
				if result := finish.Result(p.Writer.Now()); result != nil {
					outcome.finished = append(outcome.finished, result)
				}
			}
			if again && finding.Written != "" {
				finding = finding.WrittenPart()
			}
			// All but what was applied is about to be found anew.
			if !again || finding.State == plan.Applied {
				outcome.observe(finding)
				p.report(ctx, task, finding)
			}
		}
		switch {
		case retry && pushed && p.served.Load() > served:
			attempt = 1 // it only lost its turn to the sweep's other tasks
		case retry:
			attempt++
		case again:
			attempt, round = 1, round+1
		default:
			if !pushed {
				p.served.Add(1)
			}
			if unfinished {
				decision.Recheck(p.Writer.Now())
			}
			if !decision.RecheckAt.IsZero() {
				outcome.Later = p.later(Due{Task: task, At: decision.RecheckAt})
			}
			return outcome
		}
	}
}

func stoppedChange(f plan.Finding) bool { return f.Action != plan.None && f.State != plan.Applied }

func (p *pass) report(ctx context.Context, task Task, finding plan.Finding) {
	if finding.Cause() == fault.Interrupted {
		return
	}
	wants := p.descriptions[task.handler]
	finding.Handler, finding.Time = wants.Name, p.Writer.Now().UTC()
	finding.Event, _ = ctx.Value(eventKey{}).(string)
	if !wants.RunsJobs {
		p.updates[task.handler].note(finding)
	}
	p.Report(finding)
}

func (p *pass) decide(ctx context.Context, task Task, v view.View) (decision plan.Plan) {
	defer func() {
		if recover() != nil {
			decision = reportPanic(task, panicSite())
		}
	}()
	if task.panicked != "" {
		return reportPanic(task, task.panicked)
	}
	decision, err := p.decideOnTime(ctx, task, p.session.Foresee(counting{p.steady.Behind(v), &p.found}))
	if err == nil {
		for _, stage := range decision.Stages {
			for i := range stage {
				stage[i].Handler = p.descriptions[task.handler].Name
				_, stage[i].FailedBefore = p.updates[task.handler].before.Refused[stage[i].Target.Header().UID]
			}
		}
		return decision
	}
	var undecided plan.Plan
	if !fault.Is(err, fault.Gone) {
		undecided.Unread(object.Stub(task.subject), err)
	}
	return undecided
}

// decideOnTime drops a decision whose own reads showed the clock to be wrong, as a process's first reads may.
func (p *pass) decideOnTime(ctx context.Context, task Task, v view.View) (plan.Plan, error) {
	for range maxAttempts {
		began, now := time.Now(), p.Writer.Now()
		decision, err := p.Handlers[task.handler].Decide(ctx, v, task.subject, now)
		if moved := p.Writer.Now().Round(0).Sub(now); moved > -clockSlack && moved < time.Since(began)+clockSlack {
			return decision, err
		}
	}
	return plan.Plan{}, fault.New(fault.ServerError, "the API server's clock keeps jumping; check that its replicas agree on the time")
}

func (p *pass) worthRepeating(ctx context.Context, findings []plan.Finding) bool {
	if p.Writer.Store == nil && slices.ContainsFunc(findings, func(f plan.Finding) bool { return f.State == plan.Planned }) {
		return false // the preview would take its own plan for done
	}
	for _, finding := range findings {
		if pushedBack(finding.Cause()) {
			return p.pause(ctx, finding.Fault)
		}
	}
	return slices.ContainsFunc(findings, func(f plan.Finding) bool { return f.Cause() == fault.Conflict })
}

// pushedBack reports whether the failure is about the API server, not about one request.
func pushedBack(cause fault.Cause) bool {
	return cause == fault.Throttled || cause == fault.Unreachable
}

// pause waits as long as the API server asked. It reports false if there is no time for that.
func (p *pass) pause(ctx context.Context, failed *fault.Error) bool {
	wait := max(failed.RetryAfter, defaultPause)
	if wait > time.Until(p.patientUntil) {
		return false
	}
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}

// reportPanic names the place and not the panic's value, which can quote an object.
func reportPanic(task Task, site string) (p plan.Plan) {
	p.Unread(object.Stub(task.subject), fault.New(fault.Panicked, "the handler panicked in %s; please report this", site))
	return p
}

// panicSite returns where the panic that is being recovered began.
func panicSite() string {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	frame, more := frames.Next()
	for more && strings.HasPrefix(frame.Function, "runtime.") {
		frame, more = frames.Next()
	}
	return fmt.Sprintf("%s, line %d", frame.Function, frame.Line)
}
