package state

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/policy"
)

const (
	// PauseObject is the ConfigMap that people write and handlers only read.
	PauseObject = "epilog-brakes"
	pausedKey   = "paused"

	// rereadAfter is how long a running installation may take to notice.
	rereadAfter = time.Second
)

// A partial pause is stored under the same key as a whole one. A release that
// does not know this form therefore stops every handler, and never none.
var partialPause = regexp.MustCompile(`^(only|except) ([a-z0-9-]+(?:,[a-z0-9-]+)*)$`)

// Paused says which handlers are paused. In the zero value none is.
type Paused struct {
	// All pauses every handler but those in Handlers. Otherwise only those are paused.
	All      bool
	Handlers []string
}

// Stops reports whether the handler is paused.
func (p Paused) Stops(name string) bool {
	return p.All != slices.Contains(p.Handlers, name)
}

// with returns the result of pausing or resuming the handlers, or all if none is named.
func (p Paused) with(pause bool, handlers []string) Paused {
	named := sets.New(p.Handlers...)
	switch {
	case len(handlers) == 0:
		return Paused{All: pause}
	case pause == p.All:
		named.Delete(handlers...)
	default:
		named.Insert(handlers...)
	}
	return Paused{All: p.All, Handlers: sets.List(named)}
}

// encode returns the stored form, which is "" if nothing is paused.
func (p Paused) encode() string {
	names := strings.Join(p.Handlers, ",")
	switch {
	case p.All && names == "":
		return "true"
	case p.All:
		return "except " + names
	case names != "":
		return "only " + names
	default:
		return ""
	}
}

// decodePause takes any value that it does not understand for a pause of everything.
func decodePause(stored *corev1.ConfigMap) Paused {
	value, set := stored.Data[pausedKey]
	if match := partialPause.FindStringSubmatch(value); match != nil {
		return Paused{All: match[1] == "except", Handlers: strings.Split(match[2], ",")}
	}
	return Paused{All: set && policy.IsOn(value)}
}

// Pause is an engine.Brake that stops changes between "epilog pause" and "epilog resume".
type Pause struct {
	ConfigMaps ConfigMaps

	mu     sync.Mutex
	read   time.Time
	paused Paused
	err    error
}

// Paused reads the brake, at most once a second.
func (p *Pause) Paused(ctx context.Context) (Paused, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.read) >= rereadAfter {
		// Others share the answer, so it must not depend on this caller's patience.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), brakeTimeout)
		defer cancel()
		stored, err := p.ConfigMaps.Read(ctx, PauseObject)
		p.read, p.err = time.Now(), err
		if err == nil {
			p.paused = decodePause(stored)
		}
	}
	return p.paused, p.err
}

// Set pauses or resumes the handlers, or all if none is named. It returns what is paused now, and whether that is new.
func (p *Pause) Set(ctx context.Context, pause bool, handlers ...string) (now Paused, changed bool, err error) {
	err = p.ConfigMaps.Update(ctx, PauseObject, true, func(stored *corev1.ConfigMap) (bool, error) {
		before := decodePause(stored)
		now = before.with(pause, handlers)
		changed = now.encode() != before.encode()
		delete(stored.Data, pausedKey)
		if value := now.encode(); value != "" {
			stored.Data[pausedKey] = value
		}
		return changed, nil
	})
	return now, changed, err
}

// Admit implements engine.Brake.
func (p *Pause) Admit(ctx context.Context, from handler.Description, change handler.Change) *handler.Finding {
	switch paused, err := p.Paused(ctx); {
	case err != nil:
		return new(change.Unknown("whether epilog is paused", err))
	case paused.Stops(from.Name):
		return new(change.Waiting(handler.Because("Paused", `it is due, but epilog is paused until "epilog resume"`)))
	default:
		return nil
	}
}

// Refund implements engine.Brake.
func (*Pause) Refund(context.Context, handler.Description, handler.Change) {}
