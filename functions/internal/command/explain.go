package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/functions/internal/catalog"
	"github.com/epilog-k8s/epilog/functions/internal/explain"
	"github.com/epilog-k8s/epilog/functions/internal/report"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// explainable are the kinds, each with kubectl's other spellings of it.
var explainable = []struct {
	kind       schema.GroupKind
	namespaced bool
	short      []string
}{
	{object.PodKind, true, []string{"po"}},
	{object.WorkloadKind, true, []string{"wl", "kwl", "kueueworkload", "kueueworkloads"}},
	{object.JobKind, true, nil},
	{object.ClusterQueueKind, false, []string{"cq"}},
	{object.NamespaceKind, false, []string{"ns"}},
}

type explainCommand struct {
	*options
	files      []string
	ref        object.Ref
	namespaced bool
}

func newExplain(o *options) *cobra.Command {
	e := &explainCommand{options: o}
	command := &cobra.Command{
		Use:   "explain KIND/NAME",
		Short: "Say what holds an object, whether that is intended, and the safe way out",
		Long: `Show a pod, Workload, Job, ClusterQueue or namespace with the objects around it:
what holds each, what epilog would do and when, and the command to run where a
person must decide. Changes that are due are tried as a server-side dry run, to
find what would refuse them. Nothing is written.`,
		Example: `  # Why is this still Terminating?
  epilog explain pod/trainer-1 -n team-a
  epilog explain namespace team-a

  # Who is holding our GPUs?
  epilog explain cq/gpus

  # When will this go, under our policy?
  epilog explain workload/job-train-4f2a1 -f dump.json --policy policy.yaml`,
		Args: func(_ *cobra.Command, args []string) error { return e.parse(args) },
		RunE: func(command *cobra.Command, _ []string) error { return e.run(command) },
	}
	command.Flags().StringArrayVarP(&e.files, "filename", "f", nil, "Read this `file` of saved JSON or YAML in place of a cluster; - is stdin; can be repeated")
	o.attach(command, func() error {
		if o.handlerNames == nil {
			o.handlers = catalog.All(o.Policy) // asking jobrunner does not run it
		}
		o.Apply = false // a shell that has EPILOG_APPLY set must still be able to ask
		return nil
	})
	hide(command, "apply", "state-namespace")
	command.ValidArgsFunction = cobra.FixedCompletions([]string{"pod/", "workload/", "job/", "clusterqueue/", "namespace/"}, cobra.ShellCompDirectiveNoSpace|cobra.ShellCompDirectiveNoFileComp)
	return command
}

func hide(command *cobra.Command, flags ...string) {
	for _, flag := range flags {
		cobra.CheckErr(command.Flags().MarkHidden(flag))
	}
}

func (e *explainCommand) parse(args []string) error {
	spelling, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	resource, qualifier, _ := strings.Cut(strings.ToLower(spelling), ".")
	if name == "" {
		return errors.New("name one object, as in pod/trainer-1")
	}
	for _, candidate := range explainable {
		singular := strings.ToLower(candidate.kind.Kind)
		if slices.Contains(append([]string{singular, singular + "s"}, candidate.short...), resource) &&
			(qualifier == "" || strings.HasSuffix(qualifier, candidate.kind.Group)) {
			e.ref, e.namespaced = object.Ref{Kind: candidate.kind, Name: strings.ToLower(name)}, candidate.namespaced
			return e.ref.Validate()
		}
	}
	return fmt.Errorf("cannot explain a %.40q: choose a pod, workload, job, clusterqueue or namespace", spelling)
}

func (e *explainCommand) run(command *cobra.Command) error {
	ctx := command.Context()
	explainer, err := e.explainer(ctx)
	if err != nil {
		return err
	}
	explainer.Program = command.Root().DisplayName()
	explainer.Aim, explainer.Decide = e.Repeat()
	explainer.Decide = append(explainer.Decide, e.storage.Repeat()...)
	if e.handlerNames != nil {
		explainer.Decide = append(explainer.Decide, "--handlers", strings.Join(handler.Names(e.handlers), ","))
	}
	if e.namespaced {
		if e.ref.Namespace, err = e.locate(ctx, explainer); err != nil {
			return err
		}
	}

	tree, err := explainer.Explain(ctx, e.ref)
	switch {
	case tree == nil && fault.Is(err, fault.Gone):
		return fmt.Errorf("there is no %s", e.ref)
	case tree == nil:
		return fmt.Errorf("cannot read %s: %w", e.ref, err)
	case e.format == report.JSON:
		for _, line := range tree.Lines() {
			err = errors.Join(err, report.WriteJSON(e.Out, line))
		}
	default:
		fmt.Fprint(e.Out, tree.Text(explainer.Config.Now()))
	}
	return err
}

func (e *explainCommand) explainer(ctx context.Context) (explainer explain.Explainer, err error) {
	if e.files != nil {
		explainer.Config, err = e.offline(ctx, e.files, func(int) {})
		return explainer, err
	}
	live, err := e.connect(ctx)
	if err != nil {
		return explainer, err
	}
	if !e.namespaced {
		live.Config.Scope, err = e.Scope(object.Scope{All: true})
		if err != nil {
			return explainer, err
		}
	}
	explainer.Config, explainer.DryRun = live.Config, live.Client.DryRun()
	return explainer, requireNamespaces(ctx, live.Client, live.Config.Scope)
}

// locate finds the one namespace in scope that has the object.
func (e *explainCommand) locate(ctx context.Context, explainer explain.Explainer) (string, error) {
	scope := explainer.Config.Scope
	if len(scope.Namespaces) == 1 {
		return scope.Namespaces[0], nil
	}
	if e.files == nil {
		return "", fmt.Errorf("say which namespace %s is in, with -n", e.ref)
	}
	var found []string
	err := engine.Visit(ctx, explainer.Config.Source, scope, e.ref.Kind, func(obj object.Object) {
		if head := obj.Header(); head.Name == e.ref.Name {
			found = append(found, head.Namespace)
		}
	})
	switch {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "", fmt.Errorf("the input has no %s", e.ref)
	case len(found) > 1:
		return "", fmt.Errorf("%s is in %s; choose one with -n", e.ref, strings.Join(found, " and "))
	default:
		return found[0], nil
	}
}
