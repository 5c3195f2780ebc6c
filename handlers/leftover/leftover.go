// Package leftover removes Kueue's finalizers after Kueue has been uninstalled.
//
// It asks no question about the object, so it is right only when no Kueue is left
// to need them. Nothing wakes it: only "epilog release" runs it, for a person who has confirmed.
package leftover

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
)

// Name is the handler on its findings.
const Name = "release"

type leftover struct{ kinds []schema.GroupKind }

// New returns the handler. Kueue's cluster-scoped kinds are included only if the scope is the whole cluster.
func New(scope object.Scope) handler.Handler {
	kinds := []string{"Workload", "LocalQueue"}
	if scope.All {
		kinds = append(kinds, "ClusterQueue", "Cohort", "ResourceFlavor", "AdmissionCheck", "Topology")
	}
	h := leftover{kinds: []schema.GroupKind{object.PodKind}}
	for _, kind := range kinds {
		h.kinds = append(h.kinds, schema.GroupKind{Group: object.WorkloadKind.Group, Kind: kind})
	}
	return h
}

func (h leftover) Describe() handler.Description {
	return handler.Description{Name: Name, Sweeps: h.kinds}
}

func (leftover) Notice(_ handler.Sighting, obj object.Object) (handler.Cue, bool) {
	return handler.Cue{Subject: obj.Header().Ref()}, slices.ContainsFunc(obj.Header().Finalizers, isKueues)
}

func (leftover) Decide(ctx context.Context, v view.View, subject object.Ref, _ time.Time) (plan.Plan, error) {
	var p plan.Plan
	obj, err := v.Get(ctx, subject)
	if err != nil {
		return p, err
	}
	for _, finalizer := range obj.Header().Finalizers {
		if isKueues(finalizer) {
			p.Then()
			p.Add(plan.Change{Action: plan.Release, Target: obj, Finalizer: finalizer, Why: plan.Because("KueueUninstalled", "nothing else will remove %s", finalizer)})
		}
	}
	return p, nil
}

func isKueues(finalizer string) bool {
	return strings.HasPrefix(finalizer, object.WorkloadKind.Group+"/")
}
