//go:build knative

package knative

import (
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/knative/node"
)

var jobs = flag.Int("jobs", 4, "how many Jobs to run, one every ten seconds, while the handlers should stay at zero")

const jobInterval = 10 * time.Second

// fourPodJob is queued, and each of its pods succeeds after two seconds.
func fourPodJob() *fixture.JobBuilder {
	job := fixture.Job(unique("job")).Label("kueue.x-k8s.io/queue-name", "lq")
	spec := &job.Job.Spec
	spec.Parallelism, spec.Completions = new(int32(4)), new(int32(4))
	spec.Template.Spec.Containers[0].Command = []string{"sleep", "2"}
	return job
}

// awaitFinished waits until Kueue has done all that it does for that many Jobs.
func (s *scene) awaitFinished(count int) {
	s.Helper()
	s.await("the Jobs have finished", func() error {
		var workloads kueueapi.WorkloadList
		s.check(s.Client.List(s.ctx, &workloads, kube.InNamespace(team)))
		for _, w := range workloads.Items {
			if !meta.IsStatusConditionTrue(w.Status.Conditions, kueueapi.WorkloadFinished) || len(w.Finalizers) > 0 {
				return errors.New(w.Name + " has not")
			}
		}
		if len(workloads.Items) != count {
			return fmt.Errorf("there are %d Workloads", len(workloads.Items))
		}
		return nil
	})
	s.check(s.AwaitSources(s.ctx))
}

func listsEachKindOnce(s *scene) {
	s.install(usual)
	s.Cleanup(func() { s.removeAll(team) })
	s.create(fourPodJob())
	s.awaitFinished(1)

	began := time.Now()
	s.ping()
	s.check(s.AwaitSources(s.ctx))

	requests, listings := s.requests(began), map[string]int{}
	for _, request := range requests {
		if request.Verb == "list" {
			listings[request.ObjectRef.Resource]++
		}
	}
	s.measured("a ping with nothing due takes %d requests, with these listings: %v", len(requests), listings)
	assert.Contains(s, listings, "workloads")
	assert.Contains(s, listings, "pods")
	for resource, count := range listings {
		assert.Equal(s, 1, count, "listings of %s", resource)
	}
	assert.Empty(s, s.deliveries(began, toHandlers))
}

func leavesHandlersAtZero(s *scene) {
	s.install(usual)
	s.Cleanup(func() { s.removeAll(team) })
	s.check(s.AwaitZero(s.ctx, triage))

	began := time.Now()
	samples, atZero := 0, 0
	for i := range *jobs {
		s.create(fourPodJob())
		// The interval is the load that is being measured, not a wait for anything.
		for next := began.Add(time.Duration(i+1) * jobInterval); time.Now().Before(next); time.Sleep(jobInterval / 20) {
			awake, err := s.Awake(s.ctx)
			s.check(err)
			delete(awake, triage)
			samples++
			if len(awake) == 0 {
				atZero++
			}
		}
	}
	s.awaitFinished(*jobs)

	toTriage := s.deliveries(began, func(d node.Delivery) bool { return d.Service == triage })
	woken := s.deliveries(began, toHandlers)
	s.measured("%d Jobs of four pods cause %d deliveries to triage and %d to handlers", *jobs, len(toTriage), len(woken))
	s.measured("all handlers are at zero in %d of %d samples", atZero, samples)
	assert.Greater(s, len(toTriage), 4**jobs)
	assert.Empty(s, woken)
	assert.Equal(s, samples, atZero)
}
