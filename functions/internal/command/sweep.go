package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/functions/internal/announce"
	"github.com/epilog-k8s/epilog/functions/internal/report"
	"github.com/epilog-k8s/epilog/functions/internal/settings"
	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
)

const runAgainToApply = "Nothing was changed. To make these changes, run again with --apply."

type sweep struct {
	*options
	files []string
	// doing is the first half of the progress line.
	doing atomic.Pointer[string]
	// expired is set once some Workload's retention is found to have run out.
	expired atomic.Bool
}

func newSweep(o *options) *cobra.Command {
	s := &sweep{options: o}
	command := &cobra.Command{
		Use:   "sweep",
		Short: "Make one pass over the cluster, or over saved kubectl output",
		Long: `Make one pass over the cluster, or over saved kubectl output, and list what
epilog would change and what it leaves alone. With --apply, make the changes.

The exit status is 1 if input was unreadable, a read failed or a write was refused.`,
		Example: `  # Preview, in all namespaces
  epilog sweep -A --retention 7d

  # Release replaced pods in one namespace, and nothing else
  epilog sweep -n team-a --handlers podfinalizer --apply

  # Look at a cluster that you cannot reach
  kubectl get pods,jobs,workloads,admissionchecks,namespaces -A -o json > dump.json
  epilog sweep -f dump.json -o json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %.80q: name a file with -f, or a namespace with -n", args[0])
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) error { return s.run(command.Context()) },
	}
	command.Flags().StringArrayVarP(&s.files, "filename", "f", nil, "Read this `file` of saved JSON or YAML in place of a cluster; - is stdin; can be repeated")
	o.addMaxChanges(command)
	o.attach(command, func() error {
		if s.files != nil && s.Apply {
			return errors.New("--apply cannot be used with -f: changes are made only from live reads")
		}
		return nil
	})
	return command
}

func (s *sweep) run(ctx context.Context) error {
	progress := report.NewProgress(s.Err)
	printer := report.NewPrinter(progress.Above(s.Out), s.format)
	s.doing.Store(new("Starting"))
	stopProgress := progress.Show(func() string { return progressLine(*s.doing.Load(), printer.Tally()) })

	config, done, err := s.source(ctx, func(f handler.Finding) {
		if f.Handler == workloadgc.Name && f.Action == handler.ActionDelete {
			s.expired.Store(true)
		}
		printer.Print(f)
	})
	if err != nil {
		stopProgress()
		return err
	}
	defer done()
	listed := map[schema.GroupKind]int{}
	config.OnPage = func(kind schema.GroupKind, objects []object.Object) {
		listed[kind] += len(objects)
		s.doing.Store(new(fmt.Sprintf("Read %d %ss", listed[kind], kind.Kind)))
	}
	outcome := engine.New(config).Sweep(ctx)
	stopProgress()

	tally, err := printer.Flush()
	if outcome.Err == nil || tally != (report.Tally{}) {
		s.conclude(tally, printer.Quota(), config, outcome)
	}
	return verdict(err, outcome)
}

// verdict is the error with which a sweep ends, given any in printing it.
func verdict(err error, outcome engine.Outcome) error {
	switch {
	case err != nil:
		return err
	case outcome.Err != nil:
		return outcome.Err
	case outcome.Failed:
		return errReported
	default:
		return nil
	}
}

// progressLine leaves out an empty tally, because "nothing to do" is not yet known.
func progressLine(doing string, tally report.Tally) string {
	if tally == (report.Tally{}) {
		return doing
	}
	return doing + ": " + tally.String()
}

func (s *sweep) source(ctx context.Context, found func(handler.Finding)) (config engine.Config, done func(), err error) {
	if s.files != nil {
		config, err = s.offline(ctx, s.files, func(read int) { s.doing.Store(new(fmt.Sprintf("Read %d objects", read))) })
		config.Report = found
		return config, func() {}, err
	}
	live, err := s.checkedLive(ctx)
	if err != nil {
		return config, nil, err
	}
	done = reportTo(&live, found)
	return live.Config, done, nil
}

// reportTo sends a one-off command's findings to report, and its changes to Kubernetes as Events.
func reportTo(live *settings.Live, report func(handler.Finding)) (done func()) {
	// Many who may change an object may not post Events, and the findings have told them all.
	events := announce.ToKubernetes(live.Client, slog.New(slog.DiscardHandler))
	live.Config.Report = func(finding handler.Finding) {
		report(finding)
		events.Report(finding)
	}
	return events.Close
}

func (s *sweep) conclude(tally report.Tally, quotas []handler.Quota, config engine.Config, outcome engine.Outcome) {
	for _, kind := range outcome.NotServed {
		fmt.Fprintf(s.Err, "epilog: %s\n", engine.Skipped(kind))
	}
	out := s.prose(tally)
	fmt.Fprintf(out, "In %s: %s.\n", config.Scope, tally)
	returns := "Would return"
	if s.Apply {
		returns = "Returned"
	}
	for _, quota := range quotas {
		fmt.Fprintln(out, report.Printable(fmt.Sprintf("%s to ClusterQueue %s: %s.", returns, quota.ClusterQueue, quota)))
	}
	if s.Policy.Retention == nil && s.Policy.Rules == nil && len(outcome.NotServed) == 0 && slices.Contains(handler.Names(s.handlers), workloadgc.Name) {
		if s.expired.Load() {
			fmt.Fprintf(out, "Workloads are collected only where %s is set; to collect the rest, set --retention.\n", policy.RetentionKey)
		} else {
			fmt.Fprintln(out, "Finished Workloads are kept; to collect them, set --retention.")
		}
	}
	if tally.Planned > 0 && len(s.unsavedOwners) > 0 {
		fmt.Fprintln(out, report.Printable("The input lacks owners of kind "+strings.Join(s.unsavedOwners, ", ")+", so a hold on one was not seen."))
	}
	switch {
	case tally.Planned > 0 && s.files != nil:
		fmt.Fprintln(out, "Nothing was changed. To make these changes, run against the cluster with --apply in place of -f.")
	case tally.Planned > 0:
		fmt.Fprintln(out, runAgainToApply)
	}
}

// prose returns where closing words go: under the table, or out of the way of JSON.
func (o *options) prose(tally report.Tally) io.Writer {
	if o.format == report.JSON {
		return o.Err
	}
	if tally != (report.Tally{}) {
		fmt.Fprintln(o.Out)
	}
	return o.Out
}
