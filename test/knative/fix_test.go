//go:build knative

package knative

import (
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/knative/node"
)

// A fix is something that one handler must do as soon as one more object appears.
type fix struct {
	handler, verb    string
	before           []fixture.Builder
	trigger, subject fixture.Builder
	// done is given nil for a subject that is gone.
	done func(subject *unstructured.Unstructured) bool
}

func replacedPod() fix {
	group := unique("train")
	member := func(suffix string) *fixture.PodBuilder { return fixture.Pod(group+suffix).Group(group, 2) }
	survivor, failed := member("-0"), member("-1").Failed()
	return fix{
		handler: "podfinalizer", verb: "patch",
		before:  []fixture.Builder{survivor, failed, fixture.GroupWorkload(group, 2).OwnedBy(survivor, failed)},
		trigger: member("-1-retry"), subject: failed,
		done: func(pod *unstructured.Unstructured) bool { return pod != nil && len(pod.GetFinalizers()) == 0 },
	}
}

func replacedSlice() fix {
	name := unique("render")
	job := fixture.Job(name)
	job.Job.Spec.Suspend = new(true)
	old := fixture.Slice(name+"-1", job).Reserved()
	return fix{
		handler: "slicereplacer", verb: "patch",
		before:  []fixture.Builder{job, old},
		trigger: fixture.Slice(name+"-2", job).Replaces(name + "-1").Reserved(), subject: old,
		done: func(slice *unstructured.Unstructured) bool {
			conditions, _, _ := unstructured.NestedSlice(slice.Object, "status", "conditions")
			return slices.ContainsFunc(conditions, func(c any) bool { return c.(map[string]any)["reason"] == kueue.SliceReplaced })
		},
	}
}

func expiredWorkload() fix {
	old := expired(unique("old"))
	return fix{
		handler: "workloadgc", verb: "delete", trigger: old, subject: old,
		done: func(workload *unstructured.Unstructured) bool { return workload == nil },
	}
}

// awaitFix makes the change, and returns how long its fix took.
func (s *scene) awaitFix(f fix) time.Duration {
	s.Helper()
	began := time.Now()
	s.create(f.trigger)
	write := s.awaitWrite(began, f.handler, f.verb, f.subject)

	subject, err := s.stage.Get(s.ctx, f.subject)
	if apierrors.IsNotFound(err) {
		subject, err = nil, nil
	}
	s.check(err)
	assert.True(s, f.done(subject), "%s left %v", f.handler, subject)
	return write.Answered.Sub(began)
}

func fixesFromZero(s *scene) {
	s.install(usual)
	s.check(s.StallKueue(s.ctx)) // It would race epilog to the first two.
	s.Cleanup(func() { s.check(s.ResumeKueue(s.ctx)) })
	s.Cleanup(func() { s.removeAll(team) })
	s.check(s.AwaitZero(s.ctx, triage))

	began, needed := time.Now(), map[string]bool{triage: true}
	for _, f := range []fix{replacedPod(), replacedSlice(), expiredWorkload()} {
		needed[f.handler] = true
		s.create(f.before...)
		awake, err := s.Awake(s.ctx)
		s.check(err)
		assert.NotContains(s, awake, f.handler)

		s.measured("%s, from a change to its fix, from zero: %.1f s", f.handler, s.awaitFix(f).Seconds())
		assert.Empty(s, s.deliveries(began, func(d node.Delivery) bool { return !needed[d.Service] }), "no other handler had work")
	}
	s.check(s.AwaitZero(s.ctx, triage))
}

// removeAll takes away what a scenario has staged, so that no later one finds work in it.
func (s *scene) removeAll(namespace string) {
	s.Helper()
	s.shell(`namespace=` + namespace + `
		kubectl get pods,workloads -n $namespace -o name | xargs -r kubectl patch -n $namespace --type merge -p '{"metadata": {"finalizers": null}}'
		kubectl delete workloads,jobs,pods --all -n $namespace --force --ignore-not-found`)
}
