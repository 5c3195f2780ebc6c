package command

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/epilog-k8s/epilog/functions/internal/settings"
	"github.com/epilog-k8s/epilog/shared/brakes"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/state"
)

// usualNamespace is where the shipped manifests install epilog.
const usualNamespace = "epilog"

func newPause(o *options) *cobra.Command {
	return brakeCommand(o, true, &cobra.Command{
		Use:   "pause",
		Short: "Stop a running installation from making changes",
		Long: `Stop every function, "epilog run" and "epilog serve" of one installation from making
changes, within seconds. They go on reporting what is due. A one-off sweep is not stopped.`,
		Example: "  epilog pause --state-namespace epilog",
	})
}

func newResume(o *options) *cobra.Command {
	return brakeCommand(o, false, &cobra.Command{
		Use:     "resume",
		Short:   "Let a paused installation make changes again",
		Long:    `Undo "epilog pause". What fell due in between is done by the next sweep.`,
		Example: "  epilog resume --state-namespace epilog",
	})
}

func brakeCommand(o *options, pause bool, command *cobra.Command) *cobra.Command {
	var (
		connection settings.Connection
		namespace  string
	)
	connection.AddClusterFlags(command.Flags())
	command.Flags().StringVarP(&namespace, "state-namespace", "n", "", "The `namespace` that the installation keeps its state in (default: the context's, or else "+usualNamespace+")")
	command.Args = cobra.NoArgs
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := settings.FromEnvironment(command.Flags()); err != nil {
			return err
		}
		o.understood = true
		client, home, err := connection.Connect()
		if err != nil {
			return err
		}
		candidates := []string{home, usualNamespace}
		if namespace != "" {
			candidates = []string{namespace}
		}
		shelf, installed := findInstallation(command.Context(), client, candidates, handler.Names(allHandlers(o.Policy)))
		changed, err := (&brakes.Pause{Shelf: shelf}).Set(command.Context(), pause)
		if err != nil {
			return fmt.Errorf("cannot write ConfigMap %s/%s: %w", shelf.Namespace, brakes.PauseObject, err)
		}
		fmt.Fprintf(o.Out, "The installation in namespace %s %s.\n", shelf.Namespace, outcomes[[2]bool{pause, changed}])
		if !installed {
			fmt.Fprintf(o.Err, "epilog: no handler has kept state in namespace %s; if the installation is elsewhere, pass --state-namespace\n", shelf.Namespace)
		}
		return nil
	}
	return command
}

var outcomes = map[[2]bool]string{
	{true, true}: "is paused", {true, false}: "was paused already", {false, true}: "has resumed", {false, false}: "was not paused",
}

// findInstallation returns the first namespace in which a handler has a ConfigMap, or else the first.
func findInstallation(ctx context.Context, configMaps state.ConfigMaps, namespaces, handlers []string) (state.Shelf, bool) {
	for _, namespace := range namespaces {
		for _, name := range handlers {
			if _, err := configMaps.GetConfigMap(ctx, namespace, state.ObjectName(name)); err == nil {
				return state.Shelf{ConfigMaps: configMaps, Namespace: namespace}, true
			}
		}
	}
	return state.Shelf{ConfigMaps: configMaps, Namespace: namespaces[0]}, false
}
