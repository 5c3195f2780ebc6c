package batch

// RunnerName is the spec.managedBy of the Jobs that jobrunner runs.
const RunnerName = "epilog.dev/jobrunner"

// What jobrunner puts on its pods, beside RunnerFinalizer and IndexAnnotation.
const (
	// RunnerLabel has the Job's name, until the pod has ended and is released.
	RunnerLabel = "epilog.dev/job"
	// RunnerGate keeps a pod from running until its Job has admitted it.
	RunnerGate = "epilog.dev/admission"
	// RunnerScheduler is served by no scheduler. It keeps a pod from running until jobrunner binds it.
	RunnerScheduler = "epilog.dev/jobrunner"

	// TicketAnnotation is the number behind the pod's name.
	TicketAnnotation = "epilog.dev/ticket"
	// GenerationAnnotation is the generation of the Job that the pod was made from.
	GenerationAnnotation = "epilog.dev/job-generation"
	// NodeAnnotation marks a pod that waits to be bound. Anyone may write it, so it never chooses the node.
	NodeAnnotation = "epilog.dev/node"
	// FailuresAnnotation counts the earlier failures of the pod's index.
	FailuresAnnotation = "batch.kubernetes.io/job-index-failure-count"
	// IgnoredAnnotation counts those that a failure policy ignored.
	IgnoredAnnotation = "batch.kubernetes.io/job-index-ignored-failure-count"
)

// LedgerAnnotation is where jobrunner keeps what a Job's status has no field for.
const LedgerAnnotation = "epilog.dev/ledger"

// RunnerAnnotations are the annotations that jobrunner reads back from a pod that it has created.
var RunnerAnnotations = []string{TicketAnnotation, GenerationAnnotation, NodeAnnotation, IndexAnnotation, FailuresAnnotation, IgnoredAnnotation}
