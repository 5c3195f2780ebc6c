// Package runtime turns a handler into a Knative function: a program that receives CloudEvents over HTTP,
// with the flags, brakes, backoff, logs, metrics and traces that epilog's own functions have.
package runtime

import (
	"context"
	"os"

	"knative.dev/pkg/signals"

	"github.com/epilog-k8s/epilog/functions/internal/service"
	"github.com/epilog-k8s/epilog/functions/internal/settings"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/policy"
)

// Extension is one of epilog's own features that only some of its functions link, such as the archive.
type Extension = settings.Extension

// Main runs one handler until the process is told to stop. It is set up by EPILOG_ variables or the flags of "epilog serve".
func Main(newHandler func(policy.Policy) handler.Handler, extensions ...Extension) {
	name := newHandler(policy.Policy{}).Describe().Name
	service.Exit(name, Run(signals.NewContext(), os.Args[1:], newHandler, extensions...))
}

// Run is Main without the process around it. It returns once ctx has ended and the work in flight is done.
func Run(ctx context.Context, args []string, newHandler func(policy.Policy) handler.Handler, extensions ...Extension) error {
	handlers := func(p policy.Policy) ([]handler.Handler, error) { return []handler.Handler{newHandler(p)}, nil }
	return service.Function{Name: newHandler(policy.Policy{}).Describe().Name, Handlers: handlers, Extensions: extensions}.Run(ctx, args)
}
