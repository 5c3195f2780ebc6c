package service

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"knative.dev/pkg/signals"

	"github.com/epilog-k8s/epilog/functions/internal/settings"
	"github.com/epilog-k8s/epilog/functions/internal/telemetry"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/policy"
)

// Main runs one handler as a Knative function, set up by EPILOG_ variables or the flags of "epilog serve".
func Main(newHandler func(policy.Policy) handler.Handler, extensions ...settings.Extension) {
	Exit(newHandler(policy.Policy{}).Describe().Name, Function(signals.NewContext(), os.Args[1:], newHandler, extensions...))
}

// Exit ends the process if a function has failed.
func Exit(name string, err error) {
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// Function is Main without the process around it.
func Function(ctx context.Context, args []string, newHandler func(policy.Policy) handler.Handler, extensions ...settings.Extension) error {
	var (
		common  = settings.Settings{Extensions: extensions}
		options Options
		http    HTTP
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
	s.onDemand = true
	return s.Serve(ctx, http)
}
