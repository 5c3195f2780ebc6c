package policy

import "time"

// DefaultMinAge is well above the time that Kubernetes and Kueue take to create an object's companions.
const DefaultMinAge = 2 * time.Minute

// Policy is what handlers need to know of the user's wishes.
type Policy struct {
	// Retention is how long finished Workloads are kept. Nil keeps them for ever.
	Retention *time.Duration
	// MinAge is how old an object must be before something's absence counts against it.
	MinAge time.Duration
}
