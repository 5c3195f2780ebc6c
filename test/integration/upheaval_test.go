package integration

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// TestAChangingCluster takes one cluster through changes that no other test could live with.
func TestAChangingCluster(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, controlplane.NoKueue)
	for _, step := range []struct {
		name string
		api  controlplane.WorkloadAPI
		test func(*scene)
	}{
		{"without Kueue", controlplane.NoKueue, sweepsPodsWithoutKueue},
		{"Kueue comes and goes under run", controlplane.NoKueue, followsTheCRD},
		{"only v1beta1 is served", controlplane.V1beta1, speaksOnlyV1beta1},
		{"v1beta1 is stored", controlplane.V1beta1Stored, speaksOnlyV1beta1},
		{"the API server restarts under run", controlplane.V1beta2, survivesARestart},
		{"history is lost under sweep and run", controlplane.V1beta2, survivesCompaction},
		{"history is lost between the legs of a sweep", controlplane.V1beta2, resumesWithAnExpiredToken},
		{"Kueue has been uninstalled", controlplane.V1beta2, releasesWhatKueueLeft},
	} {
		t.Run(step.name, func(t *testing.T) {
			require.NoError(t, cluster.InstallKueueCRDs(t.Context(), step.api))
			step.test(sceneOn(t, cluster))
		})
	}
}

func deletedPod(name string) fixture.Builder { return fixture.Pod(name).Failed().Deleting() }

func sweepsPodsWithoutKueue(s *scene) {
	single, member := deletedPod("single"), fixture.Pod("member").Group("group", 1).Failed().Deleting()
	s.create(single, member)

	epilog := s.sweep(append(apply, "--min-age", "0s")...)

	assert.Zero(s.t, epilog.Wait())
	assert.Contains(s.t, epilog.Stderr(), "Kueue is not installed")
	assert.ElementsMatch(s.t, []string{"applied release Pod/single PodDeleted", "unknown none Pod/member KindNotServed"}, reported(epilog))
	assert.True(s.t, s.gone(single))
	assert.False(s.t, s.gone(member), "a missing API does not prove that the group's Workload is gone")
}

func followsTheCRD(s *scene) {
	epilog := s.run(append(apply, "--sweep-every", "1h")...)
	epilog.AwaitLog("Kueue is not installed")

	// The second time, the version that epilog had settled on is no longer there.
	for _, install := range []struct {
		api     controlplane.WorkloadAPI
		version string
	}{{controlplane.V1beta2, "v1beta2"}, {controlplane.V1beta1, "v1beta1"}} {
		require.NoError(s.t, s.cluster.InstallKueueCRDs(s.t.Context(), install.api))
		s.KueueVersion = install.version
		s.create(expired(install.version))
		awaitReport(epilog, "applied delete Workload/"+install.version+" RetentionExpired")

		require.NoError(s.t, s.cluster.RemoveKueueCRDs(s.t.Context()))
		s.create(deletedPod("after-" + install.version))
		awaitReport(epilog, "applied release Pod/after-"+install.version+" PodDeleted")
	}
	epilog.Stop()
}

func speaksOnlyV1beta1(s *scene) {
	s.KueueVersion = "v1beta1"
	l := newLeftovers()
	s.create(l.all()...)

	epilog := s.sweep(apply...)

	assert.Zero(s.t, epilog.Wait())
	assert.ElementsMatch(s.t, work(plan.Applied), reported(epilog))
	s.assertTidied(l)
	for _, exchange := range s.tap.Exchanges() {
		if strings.Contains(exchange.URL.Path, "/workloads") {
			assert.Contains(s.t, exchange.URL.Path, "/v1beta1/")
		}
	}
}

func survivesARestart(s *scene) {
	epilog, l := s.runPastFirstSweep(), newLeftovers()

	require.NoError(s.t, s.cluster.RestartAPIServer(s.t.Context()))
	s.create(l.all()...)

	awaitReport(epilog, work(plan.Applied)...)
	epilog.Stop()
	s.assertTidied(l)
}

func survivesCompaction(s *scene) {
	s.createExpired(onePage + 1)
	secondPage := s.tap.Hold(func(r *http.Request) bool { return r.URL.Query().Has("continue") })
	sweep := s.start("sweep", preview...)
	sweep.Await("it asked for the second page", secondPage.Arrived)

	// This run's watch of pods starts late, so the deleted pod's events are lost to it.
	watched := sceneOn(s.t, s.cluster)
	podWatch := watched.tap.Hold(func(r *http.Request) bool {
		return r.URL.Query().Has("watch") && strings.HasSuffix(r.URL.Path, "/pods")
	})
	run := watched.runPastFirstSweep()
	watched.create(deletedPod("missed"))

	require.NoError(s.t, s.cluster.ForgetHistory(s.t.Context()))
	secondPage.Release()
	podWatch.Release()

	assert.Zero(s.t, sweep.Wait())
	assert.Len(s.t, inState(sweep, plan.Planned), onePage+1)
	assert.True(s.t, slices.ContainsFunc(s.tap.Exchanges(), func(e controlplane.Exchange) bool { return e.Status == http.StatusGone }), "the token had expired")
	awaitReport(run, "applied release Pod/missed PodDeleted")
}
