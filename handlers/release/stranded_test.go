package release_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/handlers/release"
	"github.com/epilog-k8s/epilog/shared/object"
)

func TestOnlyKueuesGatesOnAWaitingPodAreNamed(t *testing.T) {
	for name, row := range map[string]struct {
		change func(*object.Pod)
		want   []string
	}{
		"waiting":  {func(*object.Pod) {}, []string{"kueue.x-k8s.io/admission", "kueue.x-k8s.io/topology"}},
		"deleting": {func(p *object.Pod) { p.Deleted = time.Unix(1, 0) }, nil},
		"failed":   {func(p *object.Pod) { p.Status.Phase = corev1.PodFailed }, nil},
	} {
		pod := new(object.Pod)
		pod.Spec.Gates = []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/admission"}, {Name: "example.com/gate"}, {Name: "kueue.x-k8s.io/topology"}}
		row.change(pod)
		assert.Equal(t, row.want, release.Gates(pod), name)
	}
}

func TestWhichJobsAwaitAdmission(t *testing.T) {
	controlledBy := func(kind string) func(*object.Job) {
		return func(j *object.Job) {
			j.Owners = []metav1.OwnerReference{{Kind: kind, Name: "parent", Controller: new(true)}}
		}
	}
	for name, row := range map[string]struct {
		change              func(*object.Job)
		hasWorkload, awaits bool
		runBy               string
	}{
		"queued":                  {change: func(*object.Job) {}, awaits: true},
		"running":                 {change: func(j *object.Job) { j.Spec.Suspend = false }},
		"deleting":                {change: func(j *object.Job) { j.Deleted = time.Unix(1, 0) }},
		"suspended by its user":   {change: func(j *object.Job) { j.Labels = nil }},
		"managed without a queue": {change: func(j *object.Job) { j.Labels = nil }, hasWorkload: true, awaits: true},
		"a CronJob's":             {change: controlledBy("CronJob"), awaits: true},
		"a JobSet's":              {change: controlledBy("JobSet"), awaits: true, runBy: "JobSet parent"},
		"MultiKueue's":            {change: func(j *object.Job) { j.Spec.ManagedBy = "kueue.x-k8s.io/multikueue" }, awaits: true, runBy: "MultiKueue"},
	} {
		job := new(object.Job)
		job.Labels, job.Spec.Suspend = map[string]string{"kueue.x-k8s.io/queue-name": "main"}, true
		row.change(job)
		assert.Equal(t, row.awaits, release.AwaitsAdmission(job, row.hasWorkload), name)
		assert.Equal(t, row.runBy, release.RunBy(job), name)
	}
}
