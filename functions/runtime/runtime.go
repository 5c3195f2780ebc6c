// Package runtime turns a handler into a Knative function: a program that receives CloudEvents over HTTP,
// with the flags, brakes, backoff, logs, metrics and traces that epilog's own functions have.
package runtime

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/pflag"
	"knative.dev/pkg/signals"

	"github.com/epilog-k8s/epilog/functions/internal/service"
	"github.com/epilog-k8s/epilog/functions/internal/settings"
	"github.com/epilog-k8s/epilog/functions/internal/telemetry"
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
	var (
		common  = settings.Settings{Extensions: extensions}
		options = service.Options{OnDemand: true}
		http    service.HTTP
	)
	name := newHandler(policy.Policy{}).Describe().Name
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	common.AddFlags(flags)
	options.AddFlags(flags)
	http.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}
	if err := errors.Join(settings.FromEnvironment(flags), common.Check(ctx), options.Check(), http.Check(), common.LoadPolicy()); err != nil {
		return err
	}

	log, err := telemetry.NewLogger(name)
	if err != nil {
		return err
	}
	live, err := common.Live(ctx, newHandler(common.Policy))
	if err != nil {
		return err
	}
	s, err := options.Start(ctx, live, func(f handler.Finding) { telemetry.LogFinding(log, f) }, log)
	if err != nil {
		return err
	}
	defer s.Close()
	return s.Serve(ctx, http)
}
