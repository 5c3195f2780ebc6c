package jobrunner

import (
	"hash/fnv"
	"time"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/object"
)

const (
	ledgerAnnotation = batch.LedgerAnnotation
	ledgerFormat     = 1
)

// ledger is what a Job's status has no field for. It is an annotation, written together with the status.
type ledger struct {
	Format int `json:"format"`
	// JobUID shows whether the ledger was copied from another Job.
	JobUID types.UID `json:"jobUID"`
	// Generation is the spec that was last acted on, and Written is when.
	Generation int64     `json:"generation"`
	Written    time.Time `json:"written"`

	// NextTicket numbers pod names, so that replicas which agree on the Job create the same pods.
	NextTicket uint64 `json:"nextTicket"`
	// Admitted are the pods that may be started, until they are seen started.
	Admitted []types.UID `json:"admitted,omitempty"`
	// Ignored are the failures that a policy does not count, until they are seen released.
	Ignored []types.UID `json:"ignored,omitempty"`

	// Failures is how many pods have failed, or were altered by others, since one succeeded.
	Failures    int       `json:"failures,omitzero"`
	LastFailure time.Time `json:"lastFailure,omitzero"`
}

// readLedger reports false, and starts a new one, if the Job has none of its own.
func readLedger(job *object.Head) (ledger, bool) {
	var l ledger
	if json.Unmarshal([]byte(job.Annotations[ledgerAnnotation]), &l) == nil && l.JobUID == job.UID {
		return l, true
	}
	// Tickets start at a hash, so that pod names differ from those of an earlier Job of this name, or of an erased ledger.
	start := fnv.New32a()
	_, _ = start.Write([]byte(string(job.UID) + job.ResourceVersion)) // a hash never fails
	return ledger{Format: ledgerFormat, JobUID: job.UID, NextTicket: uint64(start.Sum32())}, false
}

func (l ledger) String() string {
	text, _ := json.Marshal(l) // it has nothing that cannot be encoded
	return string(text)
}
