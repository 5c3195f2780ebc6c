package dispatch

import (
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
)

// maxLater bounds the wake-ups that an outcome carries. The next sweep finds the rest.
const maxLater = 10_000

// Outcome is how some work went. The findings themselves went to Config.Report.
type Outcome struct {
	// Err is the first failure that no finding reports, such as a listing that was refused.
	Err error
	// Failed says that a read failed or a write was refused.
	Failed bool
	// Retry is a failure that may pass, if there was one: the one that asked for the longest wait.
	Retry *fault.Error
	// Later are tasks that time alone will make worthwhile.
	Later []Due
	// Reply is the event that carries an unfinished sweep on.
	Reply *event.Event
	// Busy is set if another process has the sweep, to when its claim runs out unless it is renewed.
	Busy time.Time
	// SweepAgainIn is set if a sweep left objects that back off alone, to when they may be tried again.
	SweepAgainIn time.Duration
	// NotServed are the kinds that a sweep skipped because the cluster lacks them.
	NotServed []schema.GroupKind

	// deferred says that a sweep's task gave way to others, because its writes are slow.
	deferred bool
	// finished are the Workloads that a task has finished, as it left them.
	finished []object.Object
	// found is how many related objects a task had to read.
	found int
}

// Log says what no finding has said about the work for an event.
func (o *Outcome) Log(log *slog.Logger, eventID string) {
	for _, kind := range o.NotServed {
		log.Warn(Skipped(kind), "event", eventID)
	}
	if o.Err != nil && !fault.Is(o.Err, fault.Interrupted) {
		log.Error("work left undone", "event", eventID, "error", o.Err.Error())
	}
}

// Skipped tells a person that the cluster lacks a kind.
func Skipped(kind schema.GroupKind) string {
	if kind == object.WorkloadKind {
		return "Kueue is not installed (the cluster has no Workload API), so only pods are looked after"
	}
	return "the cluster does not serve " + kind.String()
}

func (o *Outcome) observe(finding plan.Finding) {
	if finding.Fault != nil {
		o.observeFault(finding.Fault)
	}
}

func (o *Outcome) observeFault(failed *fault.Error) {
	o.Failed = o.Failed || failed.Cause.Failure()
	if failed.Cause.Transient() {
		o.backOff(failed)
	}
}

// backOff keeps the failure that matters most to the sender: one of the whole cluster, and else the longest wait.
func (o *Outcome) backOff(failed *fault.Error) {
	switch {
	case failed == nil:
	case o.Retry == nil:
		o.Retry = failed
	case failed.Cause.ClusterWide() != o.Retry.Cause.ClusterWide():
		if failed.Cause.ClusterWide() {
			o.Retry = failed
		}
	case failed.RetryAfter > o.Retry.RetryAfter:
		o.Retry = failed
	}
}

func (o *Outcome) fail(err error) {
	o.observeFault(fault.Of(err))
	if o.Err == nil {
		o.Err = err
	}
}

func (o *Outcome) merge(other Outcome) {
	o.Failed = o.Failed || other.Failed
	if other.Err != nil {
		o.fail(other.Err)
	}
	o.backOff(other.Retry)
	o.Later = append(o.Later, other.Later[:min(len(other.Later), maxLater-len(o.Later))]...)
	for _, kind := range other.NotServed {
		if !slices.Contains(o.NotServed, kind) {
			o.NotServed = append(o.NotServed, kind)
		}
	}
}
