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
