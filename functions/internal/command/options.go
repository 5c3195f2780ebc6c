package command

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/epilog-k8s/epilog/functions/internal/settings"
	"github.com/epilog-k8s/epilog/shared/cluster"
	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/report"
	"github.com/epilog-k8s/epilog/shared/writer"
)

// options are the flags that all commands share.
type options struct {
	Streams
	settings.Settings
	handlerNames []string
	output       string

	handlers []handler.Handler
	format   report.Format
	// understood is set once the command line has been accepted, so that later errors are not usage errors.
	understood bool
	// drains is set by a command that has work to finish after it is told to stop.
	drains atomic.Bool
}

// attach gives a command the shared flags, and checks them and its own before it runs.
func (o *options) attach(command *cobra.Command, check func() error) {
	flags := command.Flags()
	flags.StringSliceVar(&o.handlerNames, "handlers", nil, "The `handlers` to run (default: "+strings.Join(names(defaultHandlers(o.Policy)), ",")+")")
	flags.StringVarP(&o.output, "output", "o", string(report.Table), "The `format` of findings: table, or json for one object a line")
	o.AddFlags(flags)
	command.ValidArgsFunction = cobra.NoFileCompletions
	complete(command, "output", string(report.Table), string(report.JSON))
	complete(command, "handlers", names(allHandlers(o.Policy))...)

	command.PreRunE = func(command *cobra.Command, _ []string) (err error) {
		if err := settings.FromEnvironment(command.Flags()); err != nil {
			return err
		}
		if o.format = report.Format(strings.ToLower(o.output)); o.format != report.Table && o.format != report.JSON {
			return fmt.Errorf("-o: %.40q is not table or json", o.output)
		}
		if _, err := o.Scope(object.Scope{}); err != nil {
			return err
		}
		if o.handlers, err = chooseHandlers(o.handlerNames, o.Policy); err != nil {
			return err
		}
		if check != nil {
			err = check()
		}
		o.understood = err == nil
		return err
	}
}

func complete(command *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

// live returns what a dispatcher needs to work on the cluster, but for where findings go.
func (o *options) live() (*cluster.Client, dispatch.Config, error) {
	client, scope, err := o.Connect()
	if err != nil {
		return nil, dispatch.Config{}, err
	}
	config := dispatch.Config{Handlers: o.handlers, Source: client, Writer: writer.Writer{Scope: scope, Now: time.Now}}
	if o.Apply {
		config.Writer.Store = client
	}
	return client, config, nil
}

// checkedLive is live, for commands that are of no use until the cluster answers.
func (o *options) checkedLive(ctx context.Context) (*cluster.Client, dispatch.Config, error) {
	client, config, err := o.live()
	if err == nil {
		err = client.Check(ctx)
	}
	return client, config, err
}

// announce logs how a long-running command is set up, and returns its log.
func (o *options) announce(what string, config dispatch.Config, attributes ...any) *slog.Logger {
	log := slog.New(slog.NewTextHandler(o.Err, nil))
	log.Info(what, append(attributes, "scope", config.Writer.Scope.String(), "handlers", strings.Join(names(o.handlers), ","), "apply", o.Apply)...)
	if !o.Apply {
		log.Info("observing only; pass --apply to make changes")
	}
	return log
}
