package release

import (
	"strings"

	"github.com/epilog-k8s/epilog/shared/object"
)

var kueuePrefix = object.WorkloadKind.Group + "/"

// Gates returns the scheduling gates that keep a pod from starting and that only Kueue would remove.
func Gates(pod *object.Pod) []string {
	if pod.Deleting() || pod.Terminal() {
		return nil
	}
	var gates []string
	for _, gate := range pod.Spec.Gates {
		if strings.HasPrefix(gate.Name, kueuePrefix) {
			gates = append(gates, gate.Name)
		}
	}
	return gates
}

// AwaitsAdmission reports whether a Job is suspended until Kueue admits it.
// Kueue can be set to manage Jobs that name no queue, which only their Workload shows.
func AwaitsAdmission(job *object.Job, hasWorkload bool) bool {
	queued := hasWorkload || job.Labels[kueuePrefix+"queue-name"] != ""
	return queued && job.Spec.Suspend && !job.Ended() && !job.Deleting()
}

// RunBy names what else decides whether a Job runs, so that resuming the Job itself would not help. It is "" if nothing does.
func RunBy(job *object.Job) string {
	if strings.HasPrefix(job.Spec.ManagedBy, kueuePrefix) {
		return "MultiKueue"
	}
	if owner := job.Controller(); owner != nil && owner.Kind != "CronJob" {
		return owner.Kind + " " + owner.Name
	}
	return ""
}
