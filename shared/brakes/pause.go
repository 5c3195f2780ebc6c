package brakes

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/state"
)

const (
	// PauseObject is the ConfigMap that people write and handlers only read.
	PauseObject = "epilog-brakes"
	pausedKey   = "paused"

	// believedFor is how long a running installation may take to notice.
	believedFor = time.Second
)

// Pause is a writer.Brake that stops all changes between "epilog pause" and "epilog resume".
type Pause struct {
	Shelf state.Shelf

	mu     sync.Mutex
	read   time.Time
	paused bool
	err    error
}

// Paused reads the brake, at most once a second.
func (p *Pause) Paused(ctx context.Context) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.read) >= believedFor {
		// Others share the answer, so it must not depend on this caller's patience.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
		defer cancel()
		stored, err := p.Shelf.Read(ctx, PauseObject)
		p.read, p.paused, p.err = time.Now(), err == nil && paused(stored), err
	}
	return p.paused, p.err
}

func paused(stored *corev1.ConfigMap) bool {
	value, set := stored.Data[pausedKey]
	return set && on(value)
}

// Set pauses or resumes, and reports whether that changed anything.
func (p *Pause) Set(ctx context.Context, pause bool) (changed bool, err error) {
	err = p.Shelf.Update(ctx, PauseObject, true, func(stored *corev1.ConfigMap) (bool, error) {
		changed = paused(stored) != pause
		if delete(stored.Data, pausedKey); pause {
			stored.Data[pausedKey] = "true"
		}
		return changed, nil
	})
	return changed, err
}

// Admit implements writer.Brake.
func (p *Pause) Admit(ctx context.Context, change plan.Change) *plan.Finding {
	switch paused, err := p.Paused(ctx); {
	case err != nil:
		return new(change.Unknown("whether epilog is paused", err))
	case paused:
		return new(change.Waiting(plan.Because("Paused", `it is due, but epilog is paused until "epilog resume"`)))
	default:
		return nil
	}
}

// Refund implements writer.Brake.
func (*Pause) Refund(context.Context, plan.Change) {}
