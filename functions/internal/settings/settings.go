// Package settings is the flags and EPILOG_ variables that the command and the functions share.
package settings

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/epilog-k8s/epilog/shared/policy"
)

// Settings is what every way of running handlers needs to know.
type Settings struct {
	Connection
	Apply  bool
	Policy policy.Policy
	// Extensions are the features that only some programs link.
	Extensions []Extension

	policyFile     string
	retention      *time.Duration // as --retention gave it
	stateNamespace string
}

// Extension is a feature with flags of its own.
type Extension interface {
	AddFlags(*pflag.FlagSet)
	Extend(context.Context, *Live) error
}

// AddFlags declares the flags and sets the defaults.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	s.AddClusterFlags(flags)
	s.addScopeFlags(flags)
	flags.BoolVar(&s.Apply, "apply", false, "Make the changes. Without it, nothing is written")
	flags.Func("retention", "Delete Workloads this long after they finish: a `duration` such as 12h or 7d, or 0s for at once (default: keep them)",
		func(text string) error {
			retention, err := policy.ParseRetention(text)
			s.Policy.Retention = &retention
			return err
		})
	flags.StringVar(&s.policyFile, "policy", "", "A YAML `file` of retention rules")
	for _, extension := range s.Extensions {
		extension.AddFlags(flags)
	}
	flags.StringVar(&s.stateNamespace, "state-namespace", "", "The `namespace` of epilog's own ConfigMaps (default: the pod's, or the context's)")
	DurationVar(flags, &s.Policy.MinAge, "min-age", policy.DefaultMinAge, "How old an object must be before a missing owner or Workload counts as gone")
}

// DurationVar declares a duration flag that takes days too.
func DurationVar(flags *pflag.FlagSet, into *time.Duration, name string, initial time.Duration, usage string) {
	*into = initial
	flags.Var((*duration)(into), name, usage)
}

type duration time.Duration

func (d *duration) Type() string   { return "duration" }
func (d *duration) String() string { return policy.FormatDuration(time.Duration(*d)) }

func (d *duration) Set(text string) error {
	parsed, err := policy.ParseDuration(text)
	*d = duration(parsed)
	return err
}

// YesFlag confirms in advance. It has no variable, so that nothing is confirmed by accident.
const YesFlag = "yes"

// Variable returns the environment variable that stands for a flag.
func Variable(flag string) string {
	return "EPILOG_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// FromEnvironment gives each flag that was not set the value of its variable.
func FromEnvironment(flags *pflag.FlagSet) error {
	// Either flag chooses the scope, so either silences both variables: -n must never be widened.
	scoped := flags.Changed(namespaceFlag) || flags.Changed(allNamespacesFlag)
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		value := strings.TrimSpace(os.Getenv(Variable(flag.Name)))
		if value == "" || flag.Changed || flag.Name == "help" || flag.Name == "version" || flag.Name == YesFlag ||
			scoped && (flag.Name == namespaceFlag || flag.Name == allNamespacesFlag) {
			return
		}
		if err := flag.Value.Set(value); err != nil {
			if flag.Value.Type() == "bool" {
				err = fmt.Errorf("%.40q is not true or false", value)
			}
			errs = append(errs, fmt.Errorf("%s: %w", Variable(flag.Name), err))
		}
	})
	return errors.Join(errs...)
}
