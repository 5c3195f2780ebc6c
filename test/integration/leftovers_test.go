package integration

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// A day's retention has run out for expired Workloads, and for no others.
var (
	preview = []string{"--retention", "1d"}
	apply   = []string{"--retention", "1d", "--apply"}
)

func expired(name string) *fixture.WorkloadBuilder {
	return fixture.Workload(name).Reserved().FinishedAt("Succeeded", time.Now().Add(-48*time.Hour))
}

func (s *scene) createExpired(count int, finalizers ...string) {
	s.t.Helper()
	require.NoError(s.t, s.CreateMany(s.t.Context(), count, func(i int) []fixture.Builder {
		return []fixture.Builder{expired(fmt.Sprintf("expired-%04d", i)).Finalizers(finalizers...)}
	}))
}

// leftovers are one piece of work for each handler, among objects that must be left alone.
type leftovers struct {
	survivor, failed, replacement *fixture.PodBuilder
	job                           *fixture.JobBuilder
	group, oldSlice, newSlice     *fixture.WorkloadBuilder
	expired, recent, running      *fixture.WorkloadBuilder
}

func newLeftovers() leftovers {
	l := leftovers{
		survivor:    fixture.Pod("survivor").Group("group", 2),
		failed:      fixture.Pod("failed").Group("group", 2).Failed(),
		replacement: fixture.Pod("replacement").Group("group", 2).Gated(),
		job:         fixture.Job("elastic"),
		expired:     expired("expired"),
		recent:      fixture.Workload("recent").Reserved().FinishedAt("Succeeded", time.Now()),
		running:     fixture.Workload("running").Reserved(),
	}
	l.group = fixture.GroupWorkload("group", 2).OwnedBy(l.survivor, l.failed)
	l.oldSlice = fixture.Slice("old", l.job).Reserved()
	l.newSlice = fixture.Slice("new", l.job).Replaces("old").PodSet(fixture.Role, 2).Reserved()
	return l
}

// all is in the order in which a cluster would come by them.
func (l leftovers) all() []fixture.Builder {
	return []fixture.Builder{l.survivor, l.failed, l.group, l.replacement, l.job, l.oldSlice, l.newSlice, l.expired, l.recent, l.running}
}

func (l leftovers) bystanders() []fixture.Builder {
	return slices.DeleteFunc(l.all(), func(b fixture.Builder) bool { return b == l.failed || b == l.oldSlice || b == l.expired })
}

// work is what epilog reports about the leftovers.
func work(state handler.State) []string {
	return []string{
		string(state) + " release Pod/failed Replaced",
		string(state) + " finish Workload/old WorkloadSliceReplaced",
		string(state) + " delete Workload/expired RetentionExpired",
	}
}

// assertTidied checks the cluster itself, whatever epilog has reported.
func (s *scene) assertTidied(l leftovers) {
	s.t.Helper()
	assert.Empty(s.t, s.get(l.failed).GetFinalizers(), "the failed pod's finalizers")
	assert.True(s.t, s.gone(l.expired), "the expired Workload is gone")

	old := s.workload(l.oldSlice)
	assert.Equal(s.t, kueue.SliceReplaced, finishReason(old))
	assert.True(s.t, meta.IsStatusConditionTrue(old.Status.Conditions, kueueapi.WorkloadQuotaReserved), "the old slice keeps its other conditions")
	assert.Equal(s.t, l.oldSlice.Workload.Status.Admission.ClusterQueue, old.Status.Admission.ClusterQueue)
}

func (s *scene) workload(b fixture.Builder) *kueueapi.Workload {
	s.t.Helper()
	var w kueueapi.Workload
	require.NoError(s.t, runtime.DefaultUnstructuredConverter.FromUnstructured(s.get(b).Object, &w))
	return &w
}

// finishReason is empty for a Workload that has not finished.
func finishReason(w *kueueapi.Workload) string {
	if !meta.IsStatusConditionTrue(w.Status.Conditions, kueueapi.WorkloadFinished) {
		return ""
	}
	return meta.FindStatusCondition(w.Status.Conditions, kueueapi.WorkloadFinished).Reason
}

func (s *scene) workloads() []kueueapi.Workload {
	s.t.Helper()
	var list kueueapi.WorkloadList
	require.NoError(s.t, s.Client.List(s.t.Context(), &list, client.InNamespace(s.Namespace)))
	return list.Items
}
