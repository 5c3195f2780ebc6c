package release_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/handlers/release"
	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestOnlyKueuesFinalizersGo(t *testing.T) {
	for _, tc := range []struct {
		scope object.Scope
		want  int
	}{{object.Scope{All: true}, 4}, {object.Scope{Namespaces: []string{fixture.Namespace}}, 3}} {
		cluster := fake.New(
			fixture.Pod("p").Finalizers(kueue.PodFinalizer, "example.com/x", kueue.WorkloadFinalizer), fixture.PlainPod("plain"), fixture.Workload("w"),
			fixture.Other("kueue.x-k8s.io/v1beta2", "ClusterQueue", "cq").In("").Finalizers(kueue.WorkloadFinalizer))
		assert.Len(t, cluster.Settle(t, release.New(tc.scope, true)), tc.want)
		assert.Equal(t, []string{"example.com/x"}, cluster.All(object.PodKind)[0].Header().Finalizers)
	}
}

func TestJobrunnersFinalizerGoesOnceItsJobIsOver(t *testing.T) {
	running, ended := fixture.Job("running"), fixture.Job("ended").Complete()
	pod := func(name string) *fixture.PodBuilder {
		return fixture.Pod(name).Finalizers(batch.RunnerFinalizer, kueue.PodFinalizer).ControlledBy(fixture.Job(name))
	}
	cluster := fake.New(running, ended, pod("running"), pod("ended"), pod("gone"))
	assert.Equal(t, []string{"release ended: JobOver", "release gone: JobOver", "waiting running: JobUnfinished"},
		cluster.Settle(t, release.New(object.Scope{All: true}, false)))
}
