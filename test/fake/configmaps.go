package fake

import (
	"context"
	"log/slog"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/state"
)

// ConfigMaps is an in-memory state.Client, of one namespace.
type ConfigMaps struct {
	// ReadError and WriteError, if set, fail those requests.
	ReadError, WriteError error

	mu     sync.Mutex
	stored map[string]*corev1.ConfigMap
	writes int
}

// Store returns the store that a new process with that configuration would have.
func (c *ConfigMaps) Store(config engine.Config) *state.Store {
	return &state.Store{ConfigMaps: c.Namespace(), Scope: config.Scope, Apply: config.Applier != nil, Now: config.Now, Log: slog.New(slog.DiscardHandler)}
}

// Namespace returns the ConfigMaps as those of epilog's own namespace.
func (c *ConfigMaps) Namespace() state.ConfigMaps {
	return state.ConfigMaps{Client: c, Namespace: "epilog"}
}

// GetConfigMap implements state.Client.
func (c *ConfigMaps) GetConfigMap(_ context.Context, _, name string) (*corev1.ConfigMap, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.ReadError != nil:
		return nil, c.ReadError
	case c.stored[name] == nil:
		return nil, fault.New(fault.Gone, "the object is gone")
	default:
		return c.stored[name].DeepCopy(), nil
	}
}

// PutConfigMap implements state.Client.
func (c *ConfigMaps) PutConfigMap(_ context.Context, configMap *corev1.ConfigMap) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.WriteError != nil {
		return c.WriteError
	}
	if old := c.stored[configMap.Name]; old != nil && old.ResourceVersion != configMap.ResourceVersion {
		return fault.New(fault.Conflict, "the object changed after it was read")
	}
	if c.stored == nil {
		c.stored = map[string]*corev1.ConfigMap{}
	}
	c.writes++
	c.stored[configMap.Name] = configMap.DeepCopy()
	c.stored[configMap.Name].ResourceVersion = strconv.Itoa(c.writes)
	return nil
}

// Writes returns how many writes have succeeded.
func (c *ConfigMaps) Writes() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writes
}

// Lose deletes everything.
func (c *ConfigMaps) Lose() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stored = nil
}
