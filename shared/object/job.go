package object

import "k8s.io/apimachinery/pkg/types"

// Job is who runs a Job, and which of its pods it has accounted for.
type Job struct {
	Head
	Spec struct {
		ManagedBy string `json:"managedBy"`
		Suspend   bool   `json:"suspend"`
	} `json:"spec"`
	Status struct {
		Conditions       Conditions `json:"conditions"`
		CompletedIndexes string     `json:"completedIndexes"`
		Uncounted        struct {
			Succeeded []types.UID `json:"succeeded"`
			Failed    []types.UID `json:"failed"`
		} `json:"uncountedTerminatedPods"`
	} `json:"status"`
}

// Copy implements Object.
func (j *Job) Copy() Object { return new(*j) }

// Ended reports whether the Job has completed or failed.
func (j *Job) Ended() bool { return Ended(j) }
