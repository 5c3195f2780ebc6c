package object

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
		Conditions Conditions `json:"conditions"`
		Phase      string     `json:"phase"`

		// These are a RayJob's.
		JobDeploymentStatus string      `json:"jobDeploymentStatus"`
		JobStatus           string      `json:"jobStatus"`
		EndTime             metav1.Time `json:"endTime"`

		// These are a SparkApplication's.
		ApplicationState struct {
			State string `json:"state"`
		} `json:"applicationState"`
		TerminationTime metav1.Time `json:"terminationTime"`
	} `json:"status"`
}

// Copy implements Object.
func (o *Other) Copy() Object { return new(*o) }

// hasKnownShape reports whether Other's spec and status have the shape that the kind gives them.
func hasKnownShape(kind schema.GroupKind) bool {
	return jobTypes[kind].end != nil || kind == AdmissionCheckKind || kind == NodeKind
}
