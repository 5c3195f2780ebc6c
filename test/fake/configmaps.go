package fake

import (
	"context"
	"log/slog"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/shared/writer"
)

// ConfigMaps is an in-memory state.ConfigMaps, of one namespace.
type ConfigMaps struct {
	// ReadError and WriteError, if set, fail those requests.
	ReadError, WriteError error

	mu     sync.Mutex
	stored map[string]*corev1.ConfigMap
	writes int
}

// Keeper returns the keeper that a new process with that writer would have.
func (c *ConfigMaps) Keeper(w writer.Writer) *state.Keeper {
	return &state.Keeper{Shelf: c.Shelf(), Scope: w.Scope, Apply: w.Store != nil, Now: w.Now, Log: slog.New(slog.DiscardHandler)}
}

// Shelf returns the ConfigMaps as a shelf.
func (c *ConfigMaps) Shelf() state.Shelf { return state.Shelf{ConfigMaps: c, Namespace: "epilog"} }

// GetConfigMap implements state.ConfigMaps.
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

// PutConfigMap implements state.ConfigMaps.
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
