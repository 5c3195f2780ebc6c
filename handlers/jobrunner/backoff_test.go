package jobrunner

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
)

func TestBackoff(t *testing.T) {
	for _, tt := range []struct {
		name        string
		annotations map[string]string
		perIndex    bool
		codes       []int32
		wantSeconds []float64
	}{
		{name: "doubles up to ten minutes", codes: []int32{1, 1, 1, 1, 1, 1, 1, 1}, wantSeconds: []float64{10, 20, 40, 80, 160, 320, 600, 600}},
		{name: "a success clears it", codes: []int32{1, 1, 0, 1}, wantSeconds: []float64{10, 20, 0, 10}},
		{name: "an ignored failure waits too", codes: []int32{ignoredCode, 1}, wantSeconds: []float64{10, 20}},
		{name: "each index has its own", perIndex: true, codes: []int32{1, ignoredCode, 1, 0, 1}, wantSeconds: []float64{10, 20, 40, 0, 10}},
		{name: "annotations set both ends", annotations: map[string]string{initialAnnotation: "1s", maxAnnotation: "3s"}, codes: []int32{1, 1, 1}, wantSeconds: []float64{1, 2, 3}},
		{name: "a long first delay raises the default cap", annotations: map[string]string{initialAnnotation: "1h"}, codes: []int32{1, 1}, wantSeconds: []float64{3600, 3600}},
		{name: "an unreadable annotation gives the default", annotations: map[string]string{initialAnnotation: "soon"}, codes: []int32{1}, wantSeconds: []float64{10}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := newCluster(newJob(1, 5, asIndexed, func(job *batchv1.Job) {
				job.Annotations, job.Spec.PodFailurePolicy = tt.annotations, onExit(batchv1.PodFailurePolicyActionIgnore, ignoredCode)
				if tt.perIndex {
					job.Spec.BackoffLimitPerIndex = new(int32(5))
				}
			}))
			c.reconcile(t)
			var waits []float64
			for _, code := range tt.codes {
				c.now = c.now.Add(time.Second)
				ended := c.now
				c.endPods(code)
				if wake := c.reconcile(t).RecheckAt; !wake.IsZero() {
					c.now = wake.Add(-time.Nanosecond)
					c.reconcile(t)
					assert.Zero(t, c.job.Status.Active, "just before the delay ends")
					c.now = wake
					c.reconcile(t)
				}
				assert.EqualValues(t, 1, c.job.Status.Active)
				waits = append(waits, c.now.Sub(ended).Seconds())
			}
			assert.Equal(t, tt.wantSeconds, waits)
		})
	}
}
