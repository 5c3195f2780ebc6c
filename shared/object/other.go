package object

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Other is an object of any other kind, usually the job that owns a Workload.
type Other struct {
	Head
	Spec struct {
		// ControllerName is set on AdmissionChecks.
		ControllerName string `json:"controllerName"`
	} `json:"spec"`
	Status struct {
		Conditions          Conditions `json:"conditions"`
		Phase               string     `json:"phase"`
		JobDeploymentStatus string     `json:"jobDeploymentStatus"`
	} `json:"status"`
}

// Copy implements Object.
func (o *Other) Copy() Object { return new(*o) }

// ending is how one API group says that a job is over.
type ending struct {
	conditions []string // any of these is True
	phases     []string // or status.phase or status.jobDeploymentStatus is one of these
}

// A condition called Failed is not final on every kind, so only listed groups can end.
var endings = map[string]ending{
	"jobset.x-k8s.io":        {conditions: []string{"Completed", "Failed"}},
	"kubeflow.org":           {conditions: []string{"Succeeded", "Failed"}},
	"trainer.kubeflow.org":   {conditions: []string{"Complete", "Failed"}},
	"ray.io":                 {phases: []string{"Complete", "Failed"}},
	"workload.codeflare.dev": {phases: []string{"Succeeded", "Failed"}},
}

// understood reports whether Other's spec and status have the shape that the kind gives them.
func understood(kind schema.GroupKind) bool {
	_, ends := endings[kind.Group]
	return ends || kind == AdmissionCheckKind || kind == NodeKind
}

// Ended reports whether a job or pod has provably run to its end.
func Ended(obj Object) bool {
	switch obj := obj.(type) {
	case *Pod:
		return obj.Terminal()
	case *Job:
		return obj.Ended()
	case *Other:
		end := endings[obj.GroupKind().Group]
		return slices.ContainsFunc(end.conditions, obj.Status.Conditions.Is) ||
			slices.Contains(end.phases, obj.Status.Phase) ||
			slices.Contains(end.phases, obj.Status.JobDeploymentStatus)
	default:
		return false
	}
}
