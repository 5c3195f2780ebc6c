package brakes

import (
	"context"
	"sync"

	"github.com/epilog-k8s/epilog/shared/plan"
)

// Cap is a writer.Brake that lets one command make, or plan, no more than Limit changes.
type Cap struct {
	Limit int

	mu    sync.Mutex
	taken int
}

// Admit implements writer.Brake.
func (c *Cap) Admit(_ context.Context, change plan.Change) *plan.Finding {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.taken >= c.Limit {
		return new(change.Waiting(plan.Because("MaxChanges", "it is due, but --max-changes is %d", c.Limit)))
	}
	c.taken++
	return nil
}

// Refund implements writer.Brake.
func (c *Cap) Refund(context.Context, plan.Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.taken--
}
