package plan

import (
	"slices"
	"time"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
)

// Action is what a change does to an object.
type Action string

// The actions.
const (
	None    Action = "none"
	Release Action = "release" // remove Finalizer
	Finish  Action = "finish"  // set Finished=True with the change's reason
	Delete  Action = "delete"  // remove Finalizer if it is there, then delete
)

// Change is one write, valid only for the exact state of the object that was read.
type Change struct {
	Action Action
	// Target is the object as the decision read it. Its UID and resourceVersion guard the write.
	Target    object.Object
	Finalizer string
	Why
	// Witness is another object that the change rests on. It is read again
	// just before the write, which does not happen if it has changed.
	Witness object.Object
}

// Finding reports the change as planned or applied.
func (c Change) Finding(state State) Finding {
	finding := about(c.Target, c.Action, state, c.Why)
	result := c.Result(time.Now())
	finding.Survives = result != nil
	if before, isWorkload := c.Target.(*object.Workload); isWorkload && (result == nil || c.Action == Finish) {
		finding.Quota = kueue.QuotaOf(before)
	}
	return finding
}

// Waiting reports that the change is due, but held back on purpose.
func (c Change) Waiting(why Why) Finding { return about(c.Target, c.Action, Waiting, why) }

// Unknown reports that the change is due, but that something which might forbid it cannot be read.
func (c Change) Unknown(what string, err error) Finding {
	finding := about(c.Target, c.Action, Unknown, Because(string(fault.CauseOf(err)), "cannot read %s: %v", what, err))
	finding.Fault = fault.Of(err)
	return finding
}

// Blocked reports that the change was refused.
func (c Change) Blocked(refusal *fault.Error) Finding {
	finding := about(c.Target, c.Action, Blocked, Why{Reason: string(refusal.Cause), Message: refusal.Message})
	finding.Fault = refusal
	return finding
}

// Result returns the target as the change would leave it, or nil if it would be gone.
func (c Change) Result(now time.Time) object.Object {
	result := c.Target.Copy()
	head := result.Header()
	head.Finalizers = head.FinalizersExcept(c.Finalizer)
	if c.Action == Delete && !head.Deleting() {
		head.Deleted = now
	}
	if workload, ok := result.(*object.Workload); ok && c.Action == Finish {
		workload.Status.Conditions = slices.DeleteFunc(slices.Clone(workload.Status.Conditions), func(other object.Condition) bool {
			return other.Type == object.FinishedCondition
		})
		workload.Status.Conditions = append(workload.Status.Conditions, object.Condition{
			Type: object.FinishedCondition, Status: "True", Reason: c.Reason, Since: now,
		})
	}
	if head.Deleting() && len(head.Finalizers) == 0 {
		return nil
	}
	return result
}
