// Package release removes the finalizers that an uninstalled Kueue or jobrunner has left.
//
// It removes Kueue's without any check, which is right only when no Kueue is left
// to need them. No event reaches it: only "epilog release" runs it, for a person who has confirmed.
package release

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
)

// Name is the handler on its findings.
const Name = "release"

type releaser struct {
	kinds     []schema.GroupKind
	kueueGone bool
}

// New returns the handler. Kueue's cluster-scoped kinds are included only if the scope is the whole cluster.
func New(scope object.Scope, kueueGone bool) handler.Handler {
	h := releaser{kinds: []schema.GroupKind{object.PodKind}, kueueGone: kueueGone}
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

func (h releaser) Describe() handler.Description {
	return handler.Description{Name: Name, Sweeps: h.kinds}
}

func (h releaser) Filter(_ handler.EventType, obj object.Object) (handler.Request, bool) {
	return handler.Request{Subject: obj.Header().Ref()}, slices.ContainsFunc(obj.Header().Finalizers, h.isKueues) || obj.Header().Holds(batch.RunnerFinalizer)
}

func (h releaser) Decide(ctx context.Context, reader handler.Reader, subject object.Ref, _ time.Time) (handler.Plan, error) {
	var p handler.Plan
	obj, err := reader.Get(ctx, subject)
	if err != nil {
		return p, err
	}
	for _, finalizer := range obj.Header().Finalizers {
		if h.isKueues(finalizer) {
			p.Then()
			change := kueue.Release(obj, finalizer, handler.Because("KueueUninstalled", "nothing else will remove %s", finalizer))
			change.WithoutKueue = true
			p.Add(change)
		}
	}
	if obj.Header().Holds(batch.RunnerFinalizer) {
		releaseIfJobIsOver(ctx, reader, obj, &p)
	}
	return p, nil
}

func releaseIfJobIsOver(ctx context.Context, reader handler.Reader, pod object.Object, p *handler.Plan) {
	if ref := pod.Header().Controller(); ref != nil {
		job, err := handler.Owner(ctx, reader, pod.Header(), *ref)
		if err != nil {
			p.Unread(pod, err)
			return
		}
		if job != nil && !object.Ended(job) && !job.Header().Deleting() {
			p.Wait(pod, handler.Because("JobUnfinished", "Job %s has not ended; delete it if nothing will run it", ref.Name))
			return
		}
	}
	p.Then()
	p.Add(handler.Release(pod, batch.RunnerFinalizer, handler.Because("JobOver", "its Job has ended or is gone")))
}

func (h releaser) isKueues(finalizer string) bool {
	return h.kueueGone && strings.HasPrefix(finalizer, kueuePrefix)
}
