package integration

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

const (
	// skew is far more than any test takes, so that half of it parts what is due from what is not.
	skew = 30 * time.Minute
	lag  = 3 * time.Second
)

func TestAWrongClockEndsNothingEarly(t *testing.T) {
	plays := map[string]func(*scene){
		"fast, under sweep":                    func(s *scene) { sweepsByTheServersClock(s, -skew, 0) },
		"fast, under sweep, with slow answers": func(s *scene) { sweepsByTheServersClock(s, -skew, lag) },
		"slow, under sweep":                    func(s *scene) { sweepsByTheServersClock(s, skew, 0) },
		"slow, on a first ping":                firstPingClaimsByTheServersClock,
		"slow, on a Job's first event":         jobStartsByTheServersClock,
		"going wrong under run":                followsAClockThatIsSet,
	}
	for with, hinder := range map[string]func(*scene){
		"prompt answers": func(*scene) {},
		"slow answers":   func(s *scene) { s.tap.Lag(lag) },
		"its first request unanswered": func(s *scene) {
			s.tap.Hold(func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/configmaps/") })
		},
	} {
		plays["fast, on a first event about a retention, with "+with] = firstEventIsNotEarly(collector, expiring("early", -skew/2), hinder)
		plays["fast, on a first event about --min-age, with "+with] = firstEventIsNotEarly("orphanpod", trackedPod("young", fixture.Job("lost")).Failed().Deleting(), hinder)
	}
	together(t, plays)
}

// expiring returns a Workload whose retention ends that long from now by the true time.
func expiring(name string, in time.Duration) *fixture.WorkloadBuilder {
	return fixture.Workload(name).Released().FinishedAt("Succeeded", time.Now().Add(in-24*time.Hour))
}

func sweepsByTheServersClock(s *scene, shift, lag time.Duration) {
	due := expiring("due", shift-skew/2)
	s.create(due, expiring("early", shift+skew/2))
	s.tap.ShiftClock(shift)
	s.tap.Lag(lag)

	assert.Zero(s.t, s.sweep(append(apply, "--handlers", collector)...).Wait())

	assert.Equal(s.t, []string{"due"}, s.written())
	assert.True(s.t, s.gone(due))
}

// By the local clock, the object's retention or --min-age has run out.
func firstEventIsNotEarly(name string, b fixture.Builder, hinder func(*scene)) func(*scene) {
	return func(s *scene) {
		s.create(b)
		s.tap.ShiftClock(-skew)
		hinder(s)
		function := s.function(name, append(apply, "--min-age", "0s")...)

		assert.Equal(s.t, product.Accepted, function.Post(product.Resource(handler.Updated, s.get(b))))
		assert.Empty(s.t, s.written())

		s.tap.Lag(0)
		s.tap.ShiftClock(0)
		follow(s.t, function, product.Ping())
		assert.True(s.t, s.gone(b), "it goes once it is time")
	}
}

// A claim by the local clock would have run out before it was stored.
func firstPingClaimsByTheServersClock(s *scene) {
	due := expiring("due", skew/2)
	s.create(due, expiring("early", 2*skew))
	s.tap.ShiftClock(skew)
	function, deletion := s.function(collector, apply...), s.hold(http.MethodDelete, "due")
	answered := make(chan error, 1)
	go func() {
		_, err := function.Send(product.Ping())
		answered <- err
	}()
	function.Await("it is in mid-sweep", deletion.Arrived)

	assert.WithinDuration(s.t, time.Now().Add(skew), s.record().Sweep.Began, skew/2)

	deletion.Release()
	require.NoError(s.t, <-answered)
	assert.Equal(s.t, []string{"due"}, s.written())
	assert.True(s.t, s.gone(due))
}

// A start by the local clock would have used up the deadline at once.
func jobStartsByTheServersClock(s *scene) {
	b := fixture.Job("timed")
	b.Job.Spec.ManagedBy, b.Job.Spec.ActiveDeadlineSeconds = new(batch.RunnerName), new(int64(skew/2/time.Second))
	s.create(b)
	s.tap.ShiftClock(skew)
	function := s.function("jobrunner", "--apply")

	for range 2 {
		assert.Equal(s.t, product.Accepted, function.Post(product.Resource(handler.Updated, s.get(b))))
	}

	var job batchv1.Job
	require.NoError(s.t, s.Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.Namespace, Name: b.Job.Name}, &job))
	assert.Empty(s.t, job.Status.Conditions)
	assert.EqualValues(s.t, 1, job.Status.Active)
	require.NotNil(s.t, job.Status.StartTime)
	assert.WithinDuration(s.t, time.Now().Add(skew), job.Status.StartTime.Time, skew/2)
}

func followsAClockThatIsSet(s *scene) {
	epilog := s.run(append(apply, "--sweep-every", "1s")...)

	s.tap.ShiftClock(-skew)
	s.create(expiring("early", -skew/2), expiring("due", -2*skew))

	awaitReport(epilog, "applied delete Workload/due RetentionExpired")
	assert.Equal(s.t, []string{"due"}, s.written())

	s.tap.ShiftClock(skew)
	awaitReport(epilog, "applied delete Workload/early RetentionExpired")
}
