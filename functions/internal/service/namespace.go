package service

import (
	"context"
	"sync/atomic"

	"github.com/epilog-k8s/epilog/functions/internal/settings"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// StateNamespace is an engine.Brake that is on while the state namespace does not exist, because nobody could pause the process then.
type StateNamespace struct {
	settings.Live
	found atomic.Bool
}

// Check fails if the namespace is provably absent. Many who may keep state in one may not read it.
func (n *StateNamespace) Check(ctx context.Context) error {
	if n.found.Load() {
		return nil
	}
	_, err := n.Client.Get(ctx, object.NamespaceRef(n.ConfigMaps.Namespace))
	if fault.Is(err, fault.Gone) {
		return fault.New(fault.Invalid, "namespace %s does not exist, so this process could not be paused; check --state-namespace", n.ConfigMaps.Namespace)
	}
	n.found.Store(!fault.CauseOf(err).Transient())
	return nil
}

// Admit implements engine.Brake.
func (n *StateNamespace) Admit(ctx context.Context, _ handler.Description, change handler.Change) *handler.Finding {
	if err := n.Check(ctx); err != nil {
		return new(change.Unknown("whether epilog is paused", err))
	}
	return nil
}

// Refund implements engine.Brake.
func (*StateNamespace) Refund(context.Context, handler.Description, handler.Change) {}
