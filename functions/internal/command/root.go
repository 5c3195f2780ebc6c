// Package command is the epilog command line.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/epilog-k8s/epilog/functions/internal/settings"
	"github.com/epilog-k8s/epilog/shared/report"
)

// Exit statuses.
const (
	exitFailure = 1 // input was unreadable, a read failed or a write was refused
	exitUsage   = 2
)

// errReported ends a command whose findings have already said what failed.
var errReported = errors.New("see the findings")

// Streams are the command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Execute runs the command line and returns its exit status.
func Execute(ctx context.Context, args []string, streams Streams) int {
	o := &options{Streams: streams}
	root := newRoot(o)
	root.SetArgs(args)
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)

	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return exitFailure
	case o.understood:
		fmt.Fprintf(streams.Err, "epilog: %s\n", oneLine(err))
		return exitFailure
	default:
		fmt.Fprintf(streams.Err, "epilog: %s (see %q)\n", oneLine(err), command.CommandPath()+" --help")
		return exitUsage
	}
}

func oneLine(err error) string {
	return report.Printable(strings.Join(strings.Fields(err.Error()), " "))
}

func newRoot(o *options) *cobra.Command {
	root := &cobra.Command{
		Use:   "epilog",
		Short: "Look after the end of a batch workload's life on Kubernetes",
		Long: `epilog releases finalizers that have done their job, returns quota that dead
work still holds, and deletes finished Kueue Workloads on time. For whatever it
leaves alone, it says why.

Nothing is written without --apply, and no Workload is deleted without a retention.
Every flag has a variable: --min-age is EPILOG_MIN_AGE.`,
		Example: `  # See what is stuck, everywhere
  epilog sweep -A

  # Keep one namespace tidy from now on
  epilog run -n team-a --retention 7d --apply`,
		Version:       settings.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newSweep(o), newRun(o), newServe(o))
	return root
}
