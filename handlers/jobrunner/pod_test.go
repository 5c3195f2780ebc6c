package jobrunner

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/epilog-k8s/epilog/shared/object"
)

func TestPodNames(t *testing.T) {
	long := strings.Repeat("a", 60)
	for _, tt := range []struct {
		name, job      string
		index          int
		want, hostname string
	}{
		{"the ticket is the suffix", "train", noIndex, "train-cbbbb", ""},
		{"the index comes before it", "train", 12, "train-12-cbbbb", "train-12"},
		{"a long name is cut", long, noIndex, long[:58] + "cbbbb", ""},
		{"but keeps its index", long, 12, long[:54] + "-12-cbbbb", long + "-12"},
		{"a name too long for a label", long + long, noIndex, long[:58] + "cbbbb", ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := pass{job: newJob(1, 20)}
			s.job.Name = tt.job
			pod := s.newPod(tt.index, 1)
			assert.Equal(t, tt.want, pod.Name)
			assert.Equal(t, tt.hostname, pod.Spec.Hostname)
			assert.Empty(t, validation.IsValidLabelValue(pod.Labels[TrackedLabel]))
			assert.True(t, gated(object.FromPod(pod)))
		})
	}
}

// Each row makes a pod that is worth more than the one before it.
func TestSurplusOrder(t *testing.T) {
	readySince := func(at time.Time) func(*object.Pod) {
		return func(pod *object.Pod) {
			pod.Status.Conditions = object.Conditions{{Type: string(corev1.PodReady), Status: "True", Since: at}}
		}
	}
	lesser := &object.Pod{}
	lesser.Created, lesser.Status.Phase, lesser.Status.Containers = epoch, corev1.PodPending, []object.Container{{Restarts: 1}}
	for _, tt := range []struct {
		name    string
		improve func(*object.Pod)
	}{
		{"older", func(pod *object.Pod) { pod.Created = epoch.Add(-time.Hour) }},
		{"restarted less", func(pod *object.Pod) { pod.Status.Containers, pod.Created = nil, epoch }},
		{"scheduled", func(pod *object.Pod) { pod.Spec.NodeName = "node" }},
		{"unknown", func(pod *object.Pod) { pod.Status.Phase = corev1.PodUnknown }},
		{"running", func(pod *object.Pod) { pod.Status.Phase = corev1.PodRunning }},
		{"ready", readySince(epoch)},
		{"ready for longer", readySince(epoch.Add(-time.Minute))},
	} {
		better := new(*lesser)
		tt.improve(better)
		s := pass{job: newJob(1, 1)}
		assert.True(t, slices.Equal([]*object.Pod{lesser}, s.surplus([]*object.Pod{lesser, better}, 1).UnsortedList()), tt.name)
		lesser = better
	}
}
