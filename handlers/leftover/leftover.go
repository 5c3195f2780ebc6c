// Package leftover removes the finalizers that an uninstalled Kueue or jobrunner has left.
//
// It asks no question about Kueue's, so that is right only when no Kueue is left
// to need them. Nothing wakes it: only "epilog release" runs it, for a person who has confirmed.
package leftover

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/view"
)

// Name is the handler on its findings.
const Name = "release"

type leftover struct {
	kinds     []schema.GroupKind
	kueueGone bool
}

// New returns the handler. Kueue's cluster-scoped kinds are included only if the scope is the whole cluster.
func New(scope object.Scope, kueueGone bool) handler.Handler {
	h := leftover{kinds: []schema.GroupKind{object.PodKind}, kueueGone: kueueGone}
	if !kueueGone {
		return h
	}
	kinds := []string{"Workload", "LocalQueue"}
	if scope.All {
		kinds = append(kinds, "ClusterQueue", "Cohort", "ResourceFlavor", "AdmissionCheck", "Topology")
	}
	for _, kind := range kinds {
		h.kinds = append(h.kinds, schema.GroupKind{Group: object.WorkloadKind.Group, Kind: kind})
	}
	return h
}

func (h leftover) Describe() handler.Description {
	return handler.Description{Name: Name, Sweeps: h.kinds}
}

func (h leftover) Notice(_ handler.Sighting, obj object.Object) (handler.Cue, bool) {
	return handler.Cue{Subject: obj.Header().Ref()}, slices.ContainsFunc(obj.Header().Finalizers, h.isKueues) || obj.Header().Holds(batch.RunnerFinalizer)
}

func (h leftover) Decide(ctx context.Context, v view.View, subject object.Ref, _ time.Time) (plan.Plan, error) {
	var p plan.Plan
	obj, err := v.Get(ctx, subject)
	if err != nil {
		return p, err
	}
	for _, finalizer := range obj.Header().Finalizers {
		if h.isKueues(finalizer) {
			p.Then()
			p.Add(plan.Change{Action: plan.Release, Target: obj, Finalizer: finalizer, Why: plan.Because("KueueUninstalled", "nothing else will remove %s", finalizer)})
		}
	}
	if obj.Header().Holds(batch.RunnerFinalizer) {
		releaseIfJobIsOver(ctx, v, obj, &p)
	}
	return p, nil
}

func releaseIfJobIsOver(ctx context.Context, v view.View, pod object.Object, p *plan.Plan) {
	if ref := pod.Header().Controller(); ref != nil {
		job, err := view.Owner(ctx, v, pod.Header(), *ref)
		if err != nil {
			p.Unread(pod, err)
			return
		}
		if job != nil && !object.Ended(job) && !job.Header().Deleting() {
			p.Wait(pod, plan.Because("JobUnfinished", "Job %s has not ended; delete it if nothing will run it", ref.Name))
			return
		}
	}
	p.Then()
	p.Add(plan.Change{Action: plan.Release, Target: pod, Finalizer: batch.RunnerFinalizer, Why: plan.Because("JobOver", "its Job has ended or is gone")})
}

func (h leftover) isKueues(finalizer string) bool {
	return h.kueueGone && strings.HasPrefix(finalizer, kueuePrefix)
}
