package jobs

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

const (
	complete   = "Complete=True"
	failed     = "Failed=True"
	firstDelay = 10 * time.Second
)

func indexed(n int) string {
	return fmt.Sprintf("completionMode: Indexed, completions: %d, parallelism: %[1]d, ", n)
}

func TestJobsEndAsUnderKubernetes(t *testing.T) {
	t.Parallel()
	l := newLab(t, controlplane.NoKueue)
	l.startRunner(t, "jobrunner")
	l.compare(t, slices.Concat(counting, failing, steering, indexing, terminating, neighbours, differences)...)
}

var counting = []scenario{
	{name: "one pod succeeds", play: func(s *side) {
		s.submit("template: {metadata: {labels: {team: a}, annotations: {note: b}}}")
		pod := s.start(s.pod())
		s.reaches("active=1", "ready=1")
		s.succeed(pod)
		s.ends(complete, "succeeded=1")
		s.announces("Completed")
	}},
	{name: "ten completions, three at a time", play: func(s *side) {
		s.submit("completions: 10, parallelism: 3")
		for left := 10; left > 0; left-- {
			s.succeed(s.pods(min(left, 3))[0])
		}
		s.ends(complete, "succeeded=10")
	}},
	{name: "a work queue replaces nothing after a success", play: func(s *side) {
		s.submit("parallelism: 3")
		pods := s.pods(3)
		s.succeed(pods[0])
		s.fail(pods[1])
		s.reaches("succeeded=1", "failed=1", "active=1")
		s.succeed(pods[2])
		s.ends(complete, "succeeded=2")
	}},
	{name: "zero parallelism idles", play: func(s *side) {
		s.submit("parallelism: 0, completions: 1")
		s.reaches("started=true", "active=0")
	}},
	{name: "zero completions is complete", play: func(s *side) {
		s.submit("completions: 0")
		s.ends(complete)
	}},
}

var failing = []scenario{
	{name: "backoff limit 0", play: func(s *side) {
		s.submit("backoffLimit: 0")
		s.fail(s.pod())
		s.ends(failed, "BackoffLimitExceeded", "failed=1")
	}},
	{name: "backoff limit 2", play: func(s *side) {
		s.submit("backoffLimit: 2")
		for range 3 {
			s.exit(s.pod(), 1, time.Now().Add(-time.Minute)) // its backoff is over already
		}
		s.ends(failed, "BackoffLimitExceeded", "failed=3")
	}},
	{name: "the delay doubles, and starts again after a success", play: func(s *side) {
		s.submit("completions: 2")
		second := s.podAfter(s.fail(s.pod()), firstDelay)
		third := s.podAfter(s.fail(second), 2*firstDelay)
		s.exit(third, 0, time.Now().Add(-time.Second)) // a success also clears the failures of its own second
		s.succeed(s.podAfter(s.fail(s.pod()), firstDelay))
		s.ends(complete, "failed=3")
	}},
	{name: "restarts count, those of init containers too", play: func(s *side) {
		s.submit("backoffLimit: 3, template: {spec: {restartPolicy: OnFailure, initContainers: [{name: init, image: work}]}}")
		pod := s.pod()
		s.editStatus(pod, "initContainerStatuses: [{name: init, restartCount: 1}], containerStatuses: [{name: main, restartCount: 1}]")
		s.start(pod)
		s.reaches("active=1", "ready=1")
		s.editStatus(pod, "containerStatuses: [{name: main, restartCount: 2}]")
		s.ends(failed, "BackoffLimitExceeded", "failed=1")
	}},
	{name: "a deadline passes", play: func(s *side) {
		s.submit("")
		s.start(s.pod())
		s.edit(s.subject, "activeDeadlineSeconds: 15") // only now, or a slow machine might have no pod by then
		s.ends(failed, "DeadlineExceeded", "failed=1")
		status := s.job().Status
		assert.GreaterOrEqual(s.t, status.Conditions[0].LastTransitionTime.Sub(status.StartTime.Time), 15*time.Second)
	}},
	{name: "the backoff limit wins a tie with the deadline", play: func(s *side) {
		s.submit("backoffLimit: 1")
		s.exit(s.pod(), 1, farAhead())
		s.reaches("failed=1")
		s.await("a second to pass", func() bool { return time.Since(s.job().Status.StartTime.Time) > time.Second })
		s.edit(s.subject, "backoffLimit: 0, activeDeadlineSeconds: 1")
		s.ends(failed, "BackoffLimitExceeded")
	}},
	{name: "an exit code fails the Job", play: func(s *side) {
		s.submit("parallelism: 2, podFailurePolicy: {rules: [{action: Ignore, onExitCodes: {operator: In, values: [7]}}, {action: FailJob, onExitCodes: {operator: NotIn, values: [1]}}]}")
		s.exit(s.pods(2)[0], 42, time.Now())
		s.ends(failed, "PodFailurePolicy", "failed=2")
	}},
	{name: "a condition fails the Job", play: func(s *side) {
		s.submit("podFailurePolicy: {rules: [{action: FailJob, onPodConditions: [{type: ConfigIssue, status: 'True'}]}]}")
		s.exit(s.pod(), 1, time.Now(), "ConfigIssue")
		s.ends(failed, "PodFailurePolicy", "failed=1")
	}},
	{name: "an ignored disruption delays and does not count", play: func(s *side) {
		s.submit("backoffLimit: 0, podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: 'True'}]}]}")
		pod, at := s.pod(), time.Now().Truncate(time.Second)
		s.exit(pod, killed, at, corev1.DisruptionTarget)
		s.succeed(s.podAfter(at, firstDelay))
		s.ends(complete, "failed=0")
	}},
}

var steering = []scenario{
	{name: "created suspended", play: func(s *side) {
		s.submit("suspend: true")
		s.reaches("Suspended=True", "started=false")
		s.announces("Suspended")
	}},
	{name: "suspended, edited and resumed", play: func(s *side) {
		s.submit("completions: 2, parallelism: 2")
		s.start(s.pods(2)[0])
		s.reaches("ready=1")
		s.edit(s.subject, "suspend: true")
		s.reaches("Suspended=True", "active=0", "terminating=1")
		s.ends("terminating=0")
		s.editStatus(s.subject, "startTime: null") // as Kueue does, to be let edit the template
		s.edit(s.subject, "template: {spec: {nodeSelector: {pool: spot}}}")
		s.edit(s.subject, "suspend: false")
		s.succeed(s.pods(2)...)
		s.ends(complete, "JobResumed", "failed=0")
	}},
	{name: "lower parallelism stops the pods that have got least far", play: func(s *side) {
		s.submit("parallelism: 3")
		pods := s.pods(3)
		s.bind(pods[0])
		s.start(pods[1])
		s.reaches("ready=1")
		s.edit(s.subject, "parallelism: 2")
		require.NotContains(s.t, []string{s.pods(2)[0].Name, s.pods(2)[1].Name}, pods[2].Name)
		s.edit(s.subject, "parallelism: 1")
		require.Equal(s.t, pods[1].Name, s.pod().Name)
		s.succeed(pods[1])
		s.ends(complete, "failed=0")
	}},
	{name: "a template's own gate stays", play: func(s *side) {
		s.submit("template: {spec: {schedulingGates: [{name: example.com/wait}]}}")
		s.await("a pod with that gate alone", func() bool { return slices.ContainsFunc(stored[*corev1.Pod](s.podStore), admitted) })
		s.reaches("active=1")
		require.Empty(s.t, s.runnablePods())
		s.edit(stored[*corev1.Pod](s.podStore)[0], "schedulingGates: null")
		s.succeed(s.pod())
		s.ends(complete)
	}},
}

var indexing = []scenario{
	{name: "an Indexed Job with a long name", play: func(s *side) {
		s.submitAs(s.meta(strings.Repeat("x", 61)), indexed(2)+
			"template: {spec: {initContainers: [{name: a, image: work}, {name: b, image: work, env: [{name: JOB_COMPLETION_INDEX, value: mine}]}]}}")
		s.succeed(s.pods(2)...)
		s.ends(complete, "completedIndexes=0,1")
	}},
	{name: "scattered completions", play: func(s *side) {
		s.submit(indexed(8))
		p := s.pods(8)
		s.succeed(p[7], p[0], p[4], p[1], p[3], p[5])
		s.reaches("completedIndexes=0,1,3-5,7", "succeeded=6")
		s.succeed(p[2], p[6])
		s.ends(complete, "completedIndexes=0-7")
	}},
	{name: "indexes that were scaled away run again", play: func(s *side) {
		s.submit(indexed(4))
		pods := s.pods(4)
		s.succeed(pods[0], pods[3])
		s.reaches("completedIndexes=0,3")
		s.edit(s.subject, indexed(2))
		s.reaches("completedIndexes=0", "succeeded=1", "active=1", "terminating=0")
		s.pod()
		s.edit(s.subject, indexed(4))
		s.succeed(s.pods(3)...)
		s.ends(complete, "succeeded=4", "failed=0")
	}},
	{name: "an index uses up its own limit", play: func(s *side) {
		s.submit(indexed(2) + "backoffLimitPerIndex: 1")
		pods := s.pods(2)
		s.succeed(pods[1])
		s.fail(s.podAfter(s.fail(pods[0]), firstDelay))
		s.ends(failed, "FailedIndexes", "failedIndexes=0", "failed=2")
	}},
	{name: "too many indexes fail", play: func(s *side) {
		s.submit(indexed(3) + "backoffLimitPerIndex: 0, maxFailedIndexes: 1, podReplacementPolicy: Failed")
		pods := s.pods(3)
		s.fail(pods[0])
		s.reaches("failedIndexes=0", "active=2")
		s.fail(pods[1])
		s.ends(failed, "MaxFailedIndexesExceeded", "failed=3")
	}},
	{name: "an exit code fails an index", play: func(s *side) {
		s.submit(indexed(2) + "backoffLimitPerIndex: 5, podFailurePolicy: {rules: [{action: FailIndex, onExitCodes: {operator: In, values: [1]}}]}")
		pods := s.pods(2)
		s.fail(pods[1])
		s.succeed(pods[0])
		s.ends(failed, "FailedIndexes", "failedIndexes=1", "failed=1")
	}},
	succeedsBy("listed indexes", "succeededIndexes: '0,2'"),
	succeedsBy("a count", "succeededCount: 2"),
	succeedsBy("a count of listed indexes", "succeededIndexes: '2-3', succeededCount: 1"),
}

// succeedsBy takes a rule that index 0 does not meet, and indexes 0 and 2 do.
func succeedsBy(name, rule string) scenario {
	return scenario{name: "success by " + name, play: func(s *side) {
		s.submit(indexed(4) + "successPolicy: {rules: [{succeededIndexes: '1'}, {" + rule + "}]}")
		pods := s.pods(4)
		s.start(pods[1])
		s.succeed(pods[0])
		s.reaches("succeeded=1", "active=3")
		s.succeed(pods[2])
		s.ends(complete, "SuccessPolicy", "succeeded=2", "failed=0")
	}}
}

var terminating = []scenario{
	{name: "a deleted pod is replaced while it terminates", play: func(s *side) {
		s.submit("podReplacementPolicy: TerminatingOrFailed")
		s.delete(s.start(s.pod()))
		s.reaches("failed=1", "terminating=1", "active=1")
		s.await("the old pod to stop", func() bool { s.reap(); return len(s.podStore.List()) == 1 })
		s.succeed(s.pod())
		s.ends(complete, "failed=1")
	}},
	{name: "a deleted pod is replaced once it has failed", play: func(s *side) {
		s.submit("podReplacementPolicy: Failed")
		pod := s.start(s.pod())
		s.delete(pod)
		s.reaches("failed=0", "terminating=1", "active=0")
		s.succeed(s.podAfter(s.fail(pod), firstDelay))
		s.ends(complete, "failed=1")
	}},
	{name: "a Job fails only once its pods have stopped", play: func(s *side) {
		s.submit("parallelism: 2, backoffLimit: 0")
		pods := s.pods(2)
		s.start(pods[0])
		s.fail(pods[1])
		s.reaches("FailureTarget=True", "terminating=1", "failed=2")
		assert.False(s.t, s.shows(failed))
		s.ends(failed)
	}},
	deletedIn(metav1.DeletePropagationBackground, 0),
	deletedIn(metav1.DeletePropagationForeground, 0),
	deletedIn(metav1.DeletePropagationOrphan, 2),
	{name: "a namesake inherits nothing", play: func(s *side) {
		s.submit("")
		old := s.start(s.pod())
		s.delete(s.subject, client.PropagationPolicy(metav1.DeletePropagationOrphan))
		s.await("the Job to go", func() bool { return len(s.jobStore.List()) == 0 })
		s.submit("backoffLimit: 0")
		pod := s.pod()
		s.fail(old)
		s.succeed(pod)
		s.ends(complete, "succeeded=1", "failed=0")
	}},
}

func deletedIn(mode metav1.DeletionPropagation, survivors int) scenario {
	return scenario{name: "deletion in mode " + string(mode), play: func(s *side) {
		s.submit("parallelism: 2")
		s.start(s.pods(2)[0])
		s.reaches("active=2", "ready=1")
		s.delete(s.subject, client.PropagationPolicy(mode))
		s.ends("exists=false")
		s.await("its pods to be collected", func() bool { s.reap(); return len(s.podStore.List()) == survivors })
	}}
}

var neighbours = []scenario{
	{name: "a quota refuses pods until it is lifted", play: func(s *side) {
		quota := &corev1.ResourceQuota{ObjectMeta: s.meta("pods"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")}}}
		s.create(quota)
		s.await("the quota to apply", func() bool { s.refresh(quota); return len(quota.Status.Used) > 0 })
		s.submit("completions: 4, parallelism: 4")
		s.announces("FailedCreate")
		s.succeed(s.pods(2)[0])
		s.reaches("succeeded=1") // refusals must not hold up counting
		s.pods(2)
		s.delete(quota)
		s.succeed(s.pods(3)...)
		s.ends(complete, "succeeded=4")
	}},
	{name: "the TTL controller collects it", play: func(s *side) {
		s.submit("ttlSecondsAfterFinished: 1")
		s.reaches("active=1")
		s.succeed(s.pod())
		s.ends("exists=false")
	}},
	{name: "a CronJob forbids a second run, and sees the first end", play: func(s *side) {
		cron := &batchv1.CronJob{ObjectMeta: s.meta("cron"), Spec: batchv1.CronJobSpec{
			Schedule: "@yearly", Suspend: new(true), ConcurrencyPolicy: batchv1.ForbidConcurrent, JobTemplate: batchv1.JobTemplateSpec{Spec: s.spec("")},
		}}
		s.create(cron)
		s.editStatus(cron, "lastScheduleTime: "+stamp(time.Now().AddDate(-2, 0, 0))) // so a run is overdue
		s.edit(cron, "suspend: false")
		s.await("a run", func() bool { s.refresh(cron); return len(cron.Status.Active) == 1 && len(s.jobStore.List()) == 1 })
		s.subject = stored[*batchv1.Job](s.jobStore)[0]
		s.edit(cron, "schedule: '* * * * *'")
		s.announces("JobAlreadyActive")
		s.edit(cron, "suspend: true")
		s.succeed(s.pod())
		s.ends(complete)
		s.await("the CronJob to notice", func() bool { s.refresh(cron); return cron.Status.LastSuccessfulTime != nil })
	}},
}

func (s *side) refresh(obj client.Object) {
	s.t.Helper()
	require.NoError(s.t, s.lab.Client.Get(s.t.Context(), client.ObjectKeyFromObject(obj), obj))
}

var differences = []scenario{
	{name: "only jobrunner is sure to count a failure beside a ready pod at once", play: func(s *side) {
		s.submit("parallelism: 2")
		pods := s.pods(2)
		s.start(pods[0])
		s.reaches("ready=1")
		s.exit(pods[1], 1, farAhead())
		version, err := s.lab.Clientset.Discovery().ServerVersion()
		require.NoError(s.t, err)
		if s.ours {
			s.reaches("failed=1", "active=1", "ready=1")
		} else if strings.HasPrefix(version.GitVersion, "v1.34.3") { // other releases may not have the fault
			s.await("its status to be refused", func() bool { return strings.Contains(s.lab.controllers.Log(), "more ready pods than active") })
			assert.True(s.t, s.shows("failed=0"))
		}
		s.succeed(pods[0])
		s.ends(complete, "failed=1")
	}},
	{name: "jobrunner binds a pod to its template's node", differs: true, play: func(s *side) {
		s.submit("template: {spec: {nodeName: chosen}}")
		pod := s.pod()
		assert.Equal(s.t, "chosen", pod.Spec.NodeName)
		assert.Equal(s.t, s.ours, pod.Spec.SchedulerName == "epilog.dev/jobrunner")
		s.succeed(pod)
		s.ends(complete, "succeeded=1")
	}},
	{name: "jobrunner adopts no pod", differs: true, play: func(s *side) {
		stray := &corev1.Pod{ObjectMeta: s.meta("stray"), Spec: s.spec("").Template.Spec}
		stray.Labels = map[string]string{"app": "a"}
		s.create(stray)
		s.await("the pod to show", func() bool { return len(s.podStore.List()) == 1 })
		s.submit("manualSelector: true, selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}}")
		if !s.ours {
			s.await("the adoption", func() bool { return s.adopted(stray) })
			return
		}
		s.succeed(s.pod())
		s.ends(complete)
		assert.False(s.t, s.adopted(stray))
	}},
}

// adopted is also true of a pod that is gone, since a Job deletes one of its own that is surplus.
func (s *side) adopted(pod *corev1.Pod) bool {
	now, exists, err := s.podStore.Get(pod)
	require.NoError(s.t, err)
	return !exists || metav1.IsControlledBy(now.(*corev1.Pod), s.subject)
}
