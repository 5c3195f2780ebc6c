package jobrunner

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

var train = object.Ref{Kind: object.JobKind, Namespace: "team", Name: "train"}

func (c *cluster) plan(t *testing.T) handler.Plan {
	t.Helper()
	p, err := runner{}.Decide(t.Context(), c, train, c.now)
	require.NoError(t, err)
	return p
}

// reconcile is a lone replica, which decides until there is nothing to do. It returns that last decision.
func (c *cluster) reconcile(t *testing.T) handler.Plan {
	t.Helper()
	for range 50 {
		p := c.plan(t)
		if len(p.Stages) == 0 {
			require.Empty(t, c.audit.violations)
			return p
		}
		for _, stage := range p.Stages {
			for i := range stage {
				c.apply(handler.Plan{Stages: [][]handler.Change{stage[i : i+1]}})
			}
		}
		require.LessOrEqual(t, len(uncountedOf(c.job).Succeeded)+len(uncountedOf(c.job).Failed), 500)
	}
	require.FailNow(t, "the decisions never come to rest")
	return handler.Plan{}
}

// endPods ends the first active pods, one for each exit code.
func (c *cluster) endPods(codes ...int32) {
	for _, name := range c.names() {
		if len(codes) > 0 && active(object.FromPod(c.pods[name])) {
			c.endPod(name, codes[0])
			codes = codes[1:]
		}
	}
}

func TestPodsThatFinishTogetherAreCountedInParts(t *testing.T) {
	c := newCluster(newJob(1200, 1200))
	c.reconcile(t)
	c.endPods(make([]int32, 1200)...)
	c.reconcile(t)
	assert.True(t, is(c.job, batchv1.JobComplete))
	assert.EqualValues(t, 1200, c.job.Status.Succeeded)
	assert.Len(t, c.pods, 1200)
}

func TestSlowStart(t *testing.T) {
	var sizes []int
	for _, stage := range newCluster(newJob(10, 10)).plan(t).Stages {
		if len(stage) > 0 && stage[0].Action == ActionCreate {
			sizes = append(sizes, len(stage))
		}
	}
	assert.Equal(t, []int{1, 2, 4, 3}, sizes)
}

func TestUnknownFields(t *testing.T) {
	for _, tt := range []struct{ name, before, add, want string }{
		{"one in the template would be dropped", `"containers"`, `"future":1,`, "spec.template.spec.future"},
		{"gang scheduling would be ignored", `"parallelism"`, `"scheduling":{"policy":{"gang":{}}},`, "spec.scheduling"},
		{"so would a new completion mode", `"parallelism"`, `"completionMode":"Future",`, "spec.completionMode"},
		{"and a new replacement policy", `"parallelism"`, `"podReplacementPolicy":"Future",`, "spec.podReplacementPolicy"},
		{"one outside the spec does not matter", `"namespace"`, `"future":1,`, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := newCluster(newJob(1, 1))
			head := c.head.(*object.Job)
			head.Whole = bytes.Replace(head.Whole, []byte(tt.before), []byte(tt.add+tt.before), 1)
			p := c.plan(t)
			assert.Equal(t, tt.want == "", plans(p, ActionCreate))
			if tt.want == "" {
				assert.Empty(t, p.Notes)
				return
			}
			require.Len(t, p.Notes, 1)
			assert.Equal(t, "UnknownField", p.Notes[0].Reason)
			assert.Contains(t, p.Notes[0].Message, tt.want)
		})
	}
}

func plans(p handler.Plan, action handler.Action) bool {
	return slices.ContainsFunc(slices.Concat(p.Stages...), func(change handler.Change) bool { return change.Action == action })
}

func TestLedger(t *testing.T) {
	const format1 = `{"format":1,"jobUID":"job-1","generation":2,"written":"2026-06-01T12:00:00Z","nextTicket":7,` +
		`"admitted":["a"],"ignored":["b"],"failures":3,"lastFailure":"2026-06-01T12:00:00Z"}`
	holding := func(text string) *batchv1.Job {
		return newJob(1, 1, func(job *batchv1.Job) { job.Annotations = map[string]string{ledgerAnnotation: text} })
	}
	t.Run("format 1 never changes", func(t *testing.T) {
		want := ledger{Format: 1, JobUID: "job-1", Generation: 2, Written: epoch, NextTicket: 7, Admitted: []types.UID{"a"}, Ignored: []types.UID{"b"}, Failures: 3, LastFailure: epoch}
		assert.Equal(t, want, ledgerOf(holding(format1)))
		assert.JSONEq(t, format1, want.String())
	})
	t.Run("a copy from another Job brings no backoff", func(t *testing.T) {
		c := newCluster(holding(strings.Replace(format1, "job-1", "job-0", 1)))
		c.reconcile(t)
		assert.EqualValues(t, 1, c.job.Status.Active)
	})
	t.Run("a later format is left alone", func(t *testing.T) {
		p, err := runner{}.Decide(t.Context(), newCluster(holding(`{"format":2,"jobUID":"job-1"}`)), train, epoch)
		assert.Equal(t, fault.Invalid, fault.CauseOf(err))
		assert.Empty(t, p.Stages)
	})
}

func TestOrphans(t *testing.T) {
	for _, tt := range []struct {
		name     string
		happens  func(*cluster)
		released bool
	}{
		{"a running Job keeps its pod", func(*cluster) {}, false},
		{"the Job is gone", func(c *cluster) { c.head = nil }, true},
		{"the Job is deleted in the foreground", func(c *cluster) {
			c.editSpec(func(job *batchv1.Job) { job.DeletionTimestamp = new(metav1.NewTime(epoch)) })
		}, true},
		{"the Job has a namesake", func(c *cluster) { c.putJob(newJob(0, 1, func(job *batchv1.Job) { job.UID = "job-2" })) }, true},
		{"the pod is disowned", func(c *cluster) { c.changePod(c.names()[0], func(pod *corev1.Pod) { pod.OwnerReferences = nil }) }, true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := newCluster(newJob(1, 1))
			c.reconcile(t)
			name := c.names()[0]
			tt.happens(c)
			c.apply(handler.Plan{Stages: about(c.plan(t), name)})
			pod := object.FromPod(c.pods[name])
			assert.Equal(t, tt.released, !held(pod))
			assert.Equal(t, tt.released, pod.Labels[TrackedLabel] == "")
			assert.False(t, pod.Deleting())
		})
	}
}

func about(p handler.Plan, name string) (stages [][]handler.Change) {
	for _, stage := range p.Stages {
		for _, change := range stage {
			if change.Target.Header().Name == name {
				stages = append(stages, []handler.Change{change})
			}
		}
	}
	return stages
}

func TestFilter(t *testing.T) {
	c := newCluster(newJob(1, 1))
	c.reconcile(t)
	pod := func(phase corev1.PodPhase, dropLabels ...string) object.Object {
		whole := c.pods[c.names()[0]].DeepCopy()
		whole.Status.Phase = phase
		maps.DeleteFunc(whole.Labels, func(key, _ string) bool { return slices.Contains(dropLabels, key) })
		return object.FromPod(whole)
	}
	edited := c.job.DeepCopy()
	edited.Generation++
	unlabelled := pod(corev1.PodRunning, TrackedLabel)
	for _, tt := range []struct {
		name string
		event
		want *handler.Request
	}{
		{"a new Job", event{handler.Added, seenJob(newJob(1, 1))}, &handler.Request{Subject: train}},
		{"another manager's Job", event{handler.Added, seenJob(newJob(1, 1, func(job *batchv1.Job) { job.Spec.ManagedBy = nil }))}, nil},
		{"our own write waits for its writer", event{handler.Updated, c.head}, &handler.Request{Subject: train, NotBefore: epoch.Add(2 * time.Second)}},
		{"a changed spec does not", event{handler.Updated, seenJob(edited)}, &handler.Request{Subject: train}},
		{"a deleted Job of which only the name is known", event{handler.Deleted, object.Stub(train)}, &handler.Request{Subject: train}},
		{"a new pod waits for its creator", event{handler.Added, pod(corev1.PodPending)}, &handler.Request{Subject: train, NotBefore: epoch.Add(3 * time.Second)}},
		{"a pod is being scheduled", event{handler.Updated, pod(corev1.PodPending)}, nil},
		{"a pod has ended", event{handler.Updated, pod(corev1.PodSucceeded)}, &handler.Request{Subject: train}},
		{"our own release", event{handler.Deleted, pod(corev1.PodSucceeded)}, nil},
		{"a held pod without its label", event{handler.Listed, unlabelled}, &handler.Request{Subject: unlabelled.Header().Ref()}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			request, matters := runner{}.Filter(tt.how, tt.obj)
			if require.Equal(t, tt.want != nil, matters); matters {
				assert.Equal(t, *tt.want, request)
			}
		})
	}
}
