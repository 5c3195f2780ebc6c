package object

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Workload is the part of Kueue's Workload that is the same in v1beta1 and v1beta2.
type Workload struct {
	Head
	Spec struct {
		QueueName string   `json:"queueName"`
		Active    *bool    `json:"active"`
		PodSets   []PodSet `json:"podSets"`
	} `json:"spec"`
	Status struct {
		Conditions      Conditions `json:"conditions"`
		Admission       *Admission `json:"admission"`
		ReclaimablePods []PodSet   `json:"reclaimablePods"`
		ClusterName     string     `json:"clusterName"`
		AdmissionChecks []struct {
			Name string `json:"name"`
		} `json:"admissionChecks"`
	} `json:"status"`
}

// Admission is the quota that a Workload was given.
type Admission struct {
	ClusterQueue string `json:"clusterQueue"`
	PodSets      []struct {
		PodSet
		Usage Usage `json:"resourceUsage"`
	} `json:"podSetAssignments"`
}

// Usage is amounts of resources, as "cpu=2 memory=1Gi". It is seldom read, and a map would double a Workload's size.
type Usage string

// UnmarshalJSONFrom reads a map of quantities.
func (u *Usage) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	value, err := in.ReadValue()
	if value.Kind() == '{' {
		*u = Usage(strings.Map(func(r rune) rune {
			switch {
			case r == ':':
				return '='
			case r == ',':
				return ' '
			case r <= ' ' || strings.ContainsRune(`{}"`, r):
				return -1
			default:
				return r
			}
		}, string(value)))
	}
	return err
}

// PodSet is one role of a Workload.
type PodSet struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
	// Template is most of a Workload, and is declared only to be skipped quickly.
	Template skipped `json:"template,omitzero"`
}

// FinishedCondition is the type of the condition that ends a Workload and frees its quota.
const FinishedCondition = "Finished"

// Copy implements Object.
func (w *Workload) Copy() Object { return new(*w) }

// Finish returns the condition that finished the Workload, if one has.
func (w *Workload) Finish() (Condition, bool) { return w.Status.Conditions.True(FinishedCondition) }

// Finished reports whether the Workload has ended.
func (w *Workload) Finished() bool { return w.Status.Conditions.Is(FinishedCondition) }

// Reserved reports whether the Workload was given quota. Finished Workloads usually still say so.
func (w *Workload) Reserved() bool { return w.Status.Conditions.Is("QuotaReserved") }

// Evicted reports whether Kueue is stopping, or has stopped, the Workload's pods.
func (w *Workload) Evicted() bool { return w.Status.Conditions.Is("Evicted") }

// Deactivated reports whether the Workload has been told not to run.
func (w *Workload) Deactivated() bool { return w.Spec.Active != nil && !*w.Spec.Active }
