package plan

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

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

	// These run a Job.
	Create Action = "create" // create Pod for the target
	Update Action = "update" // write Job's status and annotations, or make Edit
	Start  Action = "start"  // make Edit, which lets a pod run
	Stop   Action = "stop"   // make any Edit, then delete
)

// PodEdit is a change to a pod that epilog runs.
type PodEdit struct {
	// A nil value removes the key.
	Labels, Annotations map[string]*string
	// Ungate is a scheduling gate to remove, and Node a node to bind the pod to.
	Ungate, Node string
}

// Announcement is a Kubernetes Event about a Job.
type Announcement struct {
	On      *object.Head
	Warning bool
	Why
}

// Change is one write, valid only for the exact state of the object that was read.
type Change struct {
	// Handler is the name of the handler that planned the change. The dispatcher sets it.
	Handler string
	Action  Action
	// Target is the object as the decision read it. Its UID and resourceVersion guard the write.
	Target    object.Object
	Finalizer string
	Why
	// FailedBefore says that the last attempt to change the target failed. The dispatcher sets it.
	FailedBefore bool
	// Witness is another object that the change rests on. It is read again
	// just before the write, which does not happen if it has changed.
	Witness object.Object

	// Trials are pods that must pass a dry run before Pod is created.
	Trials []*corev1.Pod

	Pod  *corev1.Pod
	Job  *batchv1.Job
	Edit *PodEdit // also with Release
	// Done are announced if the change is made, and Refused, with the refusal as its message, if it is blocked.
	Done    []Announcement
	Refused *Announcement
}

// RunsJob reports whether the change is part of running a Job, as opposed to cleaning up.
func (c Change) RunsJob() bool {
	return c.Edit != nil || c.Pod != nil || c.Job != nil || c.Action == Stop
}

// Finding reports the change as planned or applied.
func (c Change) Finding(state State) Finding {
	finding := about(c.Target, c.Action, state, c.Why)
	result := c.Result(time.Now())
	finding.Survives, finding.Announce = result != nil && !c.RunsJob(), c.Done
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
	if c.Refused != nil && refusal.Cause.Failure() && refusal.Cause != fault.Conflict {
		announcement := *c.Refused
		announcement.Message = refusal.Message
		finding.Announce = []Announcement{announcement}
	}
	return finding
}

// Deferred reports that the change is due, but gives way to other work.
func (c Change) Deferred(why *fault.Error) Finding {
	finding := c.Waiting(Why{Reason: string(why.Cause), Message: why.Message})
	finding.Fault = why
	return finding
}

// HalfMade reports that the change was refused after it had written something. after is the target as that left it.
func (c Change) HalfMade(refusal *fault.Error, after *object.Head) Finding {
	finding := c.Blocked(refusal)
	finding.Written = Update
	finding.Message = "it was patched, but " + refusal.Message
	if c.Target.Header().Holds(c.Finalizer) && !after.Holds(c.Finalizer) {
		finding.Written = Release
		finding.Message = c.Finalizer + " was removed, but then " + refusal.Message
	}
	return finding
}

// Result returns the target as the change would leave it, or nil if it would be gone.
func (c Change) Result(now time.Time) object.Object {
	result := c.Target.Copy()
	head := result.Header()
	head.Finalizers = head.FinalizersExcept(c.Finalizer)
	if (c.Action == Delete || c.Action == Stop) && !head.Deleting() {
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
