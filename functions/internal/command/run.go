package command

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/epilog-k8s/epilog/functions/internal/settings"
	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/report"
	"github.com/epilog-k8s/epilog/sources/embedded"
)

func newRun(o *options) *cobra.Command {
	var sweepEvery time.Duration
	command := &cobra.Command{
		Use:   "run",
		Short: "Watch the cluster and keep it tidy, in one process, without Knative",
		Long: `Watch the cluster and act on changes as they happen. Sweep at the start, on a
schedule, and whenever events may have been missed. Findings go to stdout and
logs to stderr.`,
		Example: `  # Watch what epilog would do
  epilog run -A

  # Do it, and keep finished Workloads for a week
  epilog run -A --retention 7d --apply`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			client, config, err := o.checkedLive(command.Context())
			if err != nil {
				return err
			}
			config.Report, config.Horizon = report.NewLivePrinter(o.Out, o.format).Print, sweepEvery
			source := embedded.Source{Cluster: client, Dispatcher: dispatch.New(config), SweepEvery: sweepEvery}
			if err := source.Open(command.Context()); err != nil {
				return err
			}
			source.Log = o.announce("watching", config, "server", client.Host())
			source.Run(command.Context())
			return nil
		},
	}
	settings.DurationVar(command.Flags(), &sweepEvery, "sweep-every", 5*time.Minute, "The time between sweeps")
	o.attach(command, func() error {
		if sweepEvery <= 0 {
			return errors.New("--sweep-every must be more than 0s")
		}
		return nil
	})
	return command
}
