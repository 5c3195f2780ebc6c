package command

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/functions/internal/explain"
	"github.com/epilog-k8s/epilog/functions/internal/report"
	"github.com/epilog-k8s/epilog/handlers/release"
	"github.com/epilog-k8s/epilog/shared/cluster"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
)

const (
	dropConversionPatch = `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`
	resumeJobPatch      = `{"spec":{"suspend":false}}`
)

// adviseOnConversion prints a patch for each kind that needs Kueue's conversion webhook, and returns an error that names them.
func (r *releaseCommand) adviseOnConversion(ctx context.Context, client *cluster.Client, scope object.Scope, kinds []schema.GroupKind) error {
	var crds, commands []string
	for _, kind := range kinds {
		if kind.Group != object.WorkloadKind.Group {
			continue
		}
		// Conversion is the only webhook that a listing passes through.
		err := engine.Visit(ctx, client, scope, kind, func(object.Object) {})
		if !fault.Is(err, fault.WebhookDown) {
			continue
		}
		crd, err := client.CRDName(ctx, kind)
		if err != nil {
			return fmt.Errorf("find the CRD of %s: %w", kind.Kind, err)
		}
		crds = append(crds, crd)
		commands = append(commands, r.kubectl("patch", "crd", crd, "--type", "merge", "-p", dropConversionPatch))
	}
	if len(crds) == 0 {
		return nil
	}
	r.advise("Some objects cannot be read without Kueue's conversion webhook. If Kueue is gone for good, drop the webhook and release again:", commands)
	return fmt.Errorf("cannot list %s until the conversion webhook is dropped, as shown above", strings.Join(crds, ", "))
}

// adviseOnStranded names the pods and Jobs that wait for Kueue to start them.
func (r *releaseCommand) adviseOnStranded(ctx context.Context, client *cluster.Client, scope object.Scope) {
	var gated []string
	err := engine.Visit(ctx, client, scope, object.PodKind, func(obj object.Object) {
		pod := obj.(*object.Pod)
		if gates := release.Gates(pod); len(gates) > 0 {
			gated = append(gated, r.kubectl("patch", "pod", pod.Name, "-n", pod.Namespace, "-p", removeGatesPatch(gates)))
		}
	})
	r.advise("These pods stay gated, because only Kueue would start them. To start one without quota:", gated)
	r.warnUnchecked("which pods stay gated", err)

	haveWorkload := sets.New[types.UID]()
	err = engine.Visit(ctx, client, scope, object.WorkloadKind, func(workload object.Object) {
		if owner := workload.Header().Controller(); owner != nil {
			haveWorkload.Insert(owner.UID)
		}
	})
	if err != nil && !fault.Is(err, fault.NotServed) {
		fmt.Fprintln(r.Err, "epilog: Workloads cannot be listed, so suspended Jobs that name no queue were not checked")
	}

	var suspended []string
	err = engine.Visit(ctx, client, scope, object.JobKind, func(obj object.Object) {
		job := obj.(*object.Job)
		switch runBy := release.RunBy(job); {
		case !release.AwaitsAdmission(job, haveWorkload.Has(job.UID)):
		case runBy != "":
			suspended = append(suspended, fmt.Sprintf("# %s is run by %s, so a patch of the Job would not start it", job.Ref(), runBy))
		default:
			suspended = append(suspended, r.kubectl("patch", "job", job.Name, "-n", job.Namespace, "--type", "merge", "-p", resumeJobPatch))
		}
	})
	r.advise("These Jobs stay suspended, because only Kueue would resume them. To start one without quota:", suspended)
	r.warnUnchecked("which Jobs stay suspended", err)
}

// removeGatesPatch returns a strategic merge patch, which leaves other controllers' gates alone.
func removeGatesPatch(gates []string) string {
	items := make([]string, len(gates))
	for i, gate := range gates {
		items[i] = fmt.Sprintf(`{"name":%q,"$patch":"delete"}`, gate)
	}
	return `{"spec":{"schedulingGates":[` + strings.Join(items, ",") + `]}}`
}

func (r *releaseCommand) kubectl(args ...string) string {
	aim, _ := r.Repeat()
	return "kubectl " + explain.Shell(slices.Concat(args, aim)...)
}

func (r *releaseCommand) advise(heading string, commands []string) {
	if len(commands) == 0 {
		return
	}
	out := r.prose(report.Tally{})
	fmt.Fprintf(out, "\n%s\n", heading)
	for _, command := range commands {
		fmt.Fprintf(out, "  %s\n", report.Printable(command))
	}
}

func (r *releaseCommand) warnUnchecked(what string, err error) {
	if err != nil {
		fmt.Fprintf(r.Err, "epilog: cannot tell %s: %s\n", what, oneLine(err))
	}
}
