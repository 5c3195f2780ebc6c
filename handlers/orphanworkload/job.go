package orphanworkload

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
)

// job is something that a Workload's pods descend from. Its kind and name are empty if nothing records them.
type job struct {
	object.JobType
	known bool
	kind  schema.GroupKind
	name  string
	uid   types.UID
}

func newJob(kind schema.GroupKind, name string, uid types.UID) job {
	jobType, known := object.JobTypeOf(kind)
	return job{JobType: jobType, known: known, kind: kind, name: name, uid: uid}
}

func jobsOf(w *object.Workload) []job {
	if len(w.Owners) == 0 {
		return []job{formerOwner(w)}
	}
	jobs := make([]job, len(w.Owners))
	for i, ref := range w.Owners {
		jobs[i] = newJob(w.OwnerRef(ref).Kind, ref.Name, ref.UID)
	}
	return jobs
}

var nameAndHash = regexp.MustCompile(`^(.+)-[0-9a-f]{5}$`)

// formerOwner reads the owner from the name that Kueue gives a Workload, which is "kind-name-hash".
func formerOwner(w *object.Workload) job {
	uid := types.UID(w.Labels[kueue.JobUIDLabel])
	prefix, rest, _ := strings.Cut(w.Name, "-")
	// Kueue cuts the owner's name to fit one of these lengths.
	mayBeCut := len(w.Name) == 63 || len(w.Name) == 253
	name := ""
	if match := nameAndHash.FindStringSubmatch(rest); match != nil && !mayBeCut {
		name = match[1]
	}
	for _, kind := range object.JobKinds() {
		if strings.EqualFold(kind.Kind, prefix) {
			return newJob(kind, name, uid)
		}
	}
	return job{uid: uid}
}

// traceable reports whether the job's pods can be found once they have lost their owner references.
func (j job) traceable() bool {
	return j.FoundByUID || j.known && j.name != ""
}
