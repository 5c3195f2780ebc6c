package jobrunner

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/object"
)

func TestAnAlteredPodIsReplacedOnlyAfterABackoff(t *testing.T) {
	for _, tt := range []struct {
		name string
		// passes is one for a pod that is altered as it is created, and two as it is started.
		passes int
		alter  func(*corev1.Pod)
	}{
		{"created without annotations", 1, func(pod *corev1.Pod) { pod.Annotations = map[string]string{} }},
		{"created without its finalizer", 1, func(pod *corev1.Pod) { pod.Finalizers = nil }},
		{"started without its index", 2, func(pod *corev1.Pod) { delete(pod.Annotations, batch.IndexAnnotation) }},
		{"started without its label", 2, func(pod *corev1.Pod) { delete(pod.Labels, TrackedLabel) }},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := newCluster(newJob(1, 1, asIndexed))
			for _, delay := range []time.Duration{10 * time.Second, 20 * time.Second} {
				clear(c.pods)
				for range tt.passes {
					c.apply(c.plan(t))
				}
				require.Len(t, c.pods, 1)
				tt.alter(c.pods[c.names()[0]])

				p := c.reconcile(t)
				assert.Equal(t, c.now.Add(delay), p.RecheckAt)
				assert.Zero(t, c.job.Status.Active+c.job.Status.Failed)
				c.now = c.now.Add(delay)
				assert.True(t, plans(c.plan(t), ActionCreate))
			}
		})
	}
}

// The Job and its pods are spelt out as format 1 has them: one pod runs, one is admitted and one is a candidate.
func TestAHalfRunJobCarriesOn(t *testing.T) {
	c := newCluster(newJob(3, 4, func(job *batchv1.Job) {
		job.Annotations = map[string]string{"epilog.dev/ledger": `{"format":1,"jobUID":"job-1","generation":1,` +
			`"written":"2026-06-01T11:00:00Z","nextTicket":4,"admitted":["train-2"]}`}
		job.Spec.Template.Spec.NodeName = "node"
		job.Status = batchv1.JobStatus{StartTime: new(metav1.NewTime(epoch.Add(-time.Hour))), Active: 2, Succeeded: 1}
	}))
	for _, name := range []string{"train-1", "train-2", "train-4"} {
		c.pods[name] = &corev1.Pod{Spec: corev1.PodSpec{SchedulerName: "epilog.dev/jobrunner"}, ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: name, UID: types.UID(name), ResourceVersion: c.nextVersion(), CreationTimestamp: *c.job.Status.StartTime,
			Labels:          map[string]string{"epilog.dev/job": "train"},
			Annotations:     map[string]string{"epilog.dev/ticket": strings.TrimPrefix(name, "train-"), "epilog.dev/job-generation": "1", "epilog.dev/node": "node"},
			Finalizers:      []string{"epilog.dev/job-tracking"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "train", UID: "job-1", Controller: new(true)}},
		}}
	}
	c.pods["train-1"].Spec.NodeName = "node"
	c.audit.succeeded.Insert("train-0")

	c.reconcile(t)
	for _, pod := range c.pods {
		assert.True(t, object.FromPod(pod).Bound(), pod.Name)
	}
	c.endPods(0, 0, 0)
	c.reconcile(t)
	assert.True(t, is(c.job, batchv1.JobComplete))
	assert.Equal(t, []string{"train-1", "train-2", "train-4"}, c.names())
	assert.Zero(t, ledgerOf(c.job).Failures)
}
