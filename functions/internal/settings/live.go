package settings

import (
	"cmp"
	"context"

	"github.com/epilog-k8s/epilog/shared/cluster"
	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/shared/writer"
)

// Live is handlers, connected to a cluster.
type Live struct {
	Client *cluster.Client
	// Shelf is where epilog keeps its own objects.
	Shelf state.Shelf
	// Config lacks only where findings go.
	Config dispatch.Config
}

// Applies reports whether changes are made.
func (l Live) Applies() bool { return l.Config.Writer.Store != nil }

// Live connects the handlers to the cluster. It makes no request.
func (s *Settings) Live(ctx context.Context, handlers ...handler.Handler) (Live, error) {
	client, home, err := s.Connect()
	if err != nil {
		return Live{}, err
	}
	scope, err := s.Scope(object.Scope{Namespaces: []string{home}})
	live := Live{
		Client: client,
		Shelf:  state.Shelf{ConfigMaps: client, Namespace: cmp.Or(s.stateNamespace, home)},
		Config: dispatch.Config{Handlers: handlers, Source: client, Writer: writer.Writer{Scope: scope, Now: client.Now}},
	}
	if s.Apply {
		live.Config.Writer.Store = client
	}
	for _, extension := range s.Extensions {
		if err == nil {
			err = extension.Extend(ctx, &live)
		}
	}
	return live, err
}
