package object

import "time"

// Condition is a status condition without its message, which can quote a pod spec.
type Condition struct {
	Type   string    `json:"type"`
	Status string    `json:"status"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"lastTransitionTime"`
}

// Conditions is an object's status.conditions.
type Conditions []Condition

// True returns the condition of that type if its status is True.
// A condition's mere presence means nothing.
func (cs Conditions) True(conditionType string) (Condition, bool) {
	for _, c := range cs {
		if c.Type == conditionType && c.Status == "True" {
			return c, true
		}
	}
	return Condition{}, false
}

// Is reports whether the condition of that type is True.
func (cs Conditions) Is(conditionType string) bool {
	_, ok := cs.True(conditionType)
	return ok
}

// LastTransition returns when a pod's or Workload's status last changed, or else when the object was created.
func LastTransition(obj Object) time.Time {
	var conditions Conditions
	switch obj := obj.(type) {
	case *Pod:
		conditions = obj.Status.Conditions
	case *Workload:
		conditions = obj.Status.Conditions
	}
	last := obj.Header().Created
	for _, c := range conditions {
		if c.Since.After(last) {
			last = c.Since
		}
	}
	return last
}
