//go:build knative

package knative

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/knative/node"
	"github.com/epilog-k8s/epilog/test/stage"
)

const backlogTeam = "team-b"

var workloads = schema.GroupResource{Group: kueueapi.GroupVersion.Group, Resource: "workloads"}

// holdBacklog creates expired Workloads in a namespace that is on hold. Their events are spent by the time that it returns, so only a sweep can find them.
func (s *scene) holdBacklog(count int, build func(name string) *fixture.WorkloadBuilder) {
	s.Helper()
	s.shell("kubectl label namespace " + backlogTeam + " epilog.dev/hold=true")
	backlog, prefix := &stage.Stage{Client: s.Client, Namespace: backlogTeam}, unique("old")
	s.check(backlog.CreateMany(s.ctx, count, func(i int) []fixture.Builder {
		return []fixture.Builder{build(fmt.Sprintf("%s-%04d", prefix, i))}
	}))
	s.check(s.AwaitSources(s.ctx))
}

// releaseBacklog lifts the hold, and returns the time of the ping that starts the sweep.
func (s *scene) releaseBacklog() (began time.Time) {
	s.Helper()
	s.shell("kubectl label namespace " + backlogTeam + " epilog.dev/hold-")
	return s.pingUntilThereIsWork()
}

// pingUntilThereIsWork allows for the seconds in which triage may remember a brake. It returns the time of the last ping.
func (s *scene) pingUntilThereIsWork() (began time.Time) {
	s.Helper()
	s.await("triage passes work on", func() error {
		began = time.Now()
		if id := s.ping(); !strings.Contains(s.log(triage), `"cause":"`+id) {
			return errors.New("it found no work")
		}
		return nil
	})
	return began
}

func (s *scene) awaitEmptyBacklog() {
	s.Helper()
	s.await("the backlog is gone", func() error {
		var left kueueapi.WorkloadList
		s.check(s.Client.List(s.ctx, &left, kube.InNamespace(backlogTeam), kube.Limit(1)))
		if len(left.Items) > 0 {
			return errors.New(left.Items[0].Name + " is still there")
		}
		return nil
	})
}

func collectsABacklog(s *scene) {
	const size = 500
	s.install(usual)
	s.holdBacklog(size, expired)

	began := s.releaseBacklog()
	s.awaitEmptyBacklog()
	s.check(s.AwaitSources(s.ctx))
	s.check(s.AwaitZero(s.ctx, triage))

	requests, kinds := s.requests(began), map[string]int{}
	for _, request := range requests {
		kinds[request.Account()+" "+request.Verb+" "+request.ObjectRef.Resource]++
	}
	each := float64(len(requests)) / size
	s.measured("a backlog of %d takes %.2f requests for each Workload, and %d deliveries to handlers: %v", size, each, len(s.deliveries(began, toHandlers)), kinds)

	// The brakes are read again, and the sweep's place is stored, by the clock. A slow machine must not fail for that.
	const perSecond = 2
	took := requests[len(requests)-1].Answered.Sub(began)
	assert.LessOrEqual(s, float64(len(requests))-perSecond*took.Seconds(), 2.2*size)
}

func sweepsThroughAnUpgradeAndAKill(s *scene) {
	const size = 400
	s.install(quick)
	s.holdBacklog(size, func(name string) *fixture.WorkloadBuilder { return expired(name).Released() })
	hurry := s.slowDeletes()

	began := s.releaseBacklog()
	seen := map[string]bool{}
	s.awaitNewCollector(began, seen)

	s.shell("helm upgrade epilog config/chart -n epilog --reuse-values --set minAge=3m")
	upgraded := s.awaitNewCollector(began, seen)

	s.check(s.Clientset.CoreV1().Pods("epilog").Delete(s.ctx, upgraded, *metav1.NewDeleteOptions(0)))
	s.awaitNewCollector(began, seen)

	hurry()
	s.awaitEmptyBacklog()
	legs := s.deliveries(began, func(d node.Delivery) bool { return d.Type == event.ContinueType })
	s.measured("the sweep came back by %d deliveries, to %d pods", len(legs), len(seen))
	assert.NotEmpty(s, legs)
	assert.Len(s, s.deliveries(began, func(d node.Delivery) bool { return d.Type == event.PingType }), 1, "no later ping helped")
}

// slowDeletes makes a sweep of the backlog last for minutes, until hurry is called.
func (s *scene) slowDeletes() (hurry func()) {
	s.Helper()
	var hurried atomic.Bool
	undo, err := s.Mutate(s.ctx, workloads, admissionregistrationv1.Delete, backlogTeam, func(*admissionv1.AdmissionRequest) string {
		if !hurried.Load() {
			time.Sleep(4 * time.Second)
		}
		return ""
	})
	s.check(err)
	s.Cleanup(func() { s.check(undo()) })
	return func() { hurried.Store(true) }
}

// awaitNewCollector returns the next pod to delete a Workload, among those that have not been seen to.
func (s *scene) awaitNewCollector(since time.Time, seen map[string]bool) (pod string) {
	s.Helper()
	s.await("another pod carries the sweep on", func() error {
		for _, request := range s.requests(since) {
			pod = request.User.Extra.Pod[0]
			if request.Verb == "delete" && request.Response.Code == http.StatusOK && !seen[pod] {
				return nil
			}
		}
		return fmt.Errorf("only these have deleted any: %v", seen)
	})
	seen[pod] = true
	return pod
}
