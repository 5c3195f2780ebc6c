package integration

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/handler"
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
		{"the API server restarts in mid-sweep", controlplane.V1beta2, survivesARestartInMidSweep},
		{"history is lost under sweep and run", controlplane.V1beta2, survivesCompaction},
		{"history is lost between the requests of a sweep", controlplane.V1beta2, resumesWithAnExpiredToken},
		{"conversion is down, with Workloads stored in both versions", controlplane.V1beta1Stored, waitsForConversion},
		{"conversion is down, and Kueue 0.15 has written in the version that is not stored", controlplane.V1beta1Stored, finishesWithoutConversion},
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
		member := "member-" + install.version
		s.create(deletedPod("after-"+install.version), fixture.Pod(member).Group(member, 2).Failed())
		awaitReport(epilog, "applied release Pod/after-"+install.version+" PodDeleted", "unknown none Pod/"+member+" KindNotServed")
	}
	epilog.Stop()
	assert.ElementsMatch(s.t, []string{"v1beta2", "after-v1beta2", "v1beta1", "after-v1beta1"}, s.written())
}

func speaksOnlyV1beta1(s *scene) {
	s.KueueVersion = "v1beta1"
	l := newLeftovers()
	s.create(l.all()...)

	epilog := s.sweep(apply...)

	assert.Zero(s.t, epilog.Wait())
	assert.ElementsMatch(s.t, work(handler.Applied), reported(epilog))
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

	awaitReport(epilog, work(handler.Applied)...)
	epilog.Stop()
	s.assertTidied(l)
	assert.ElementsMatch(s.t, []string{"swept", "failed", "old", "expired"}, s.written())
}

func survivesARestartInMidSweep(s *scene) {
	once := sceneOn(s.t, s.cluster)
	forRun, forSweep := s.newBacklog(), once.newBacklog()
	run, sweep := s.run(append(apply, "--sweep-every", "1h")...), once.start("sweep", apply...)
	forRun.awaitHalfDone(run)
	forSweep.awaitHalfDone(sweep)

	require.NoError(s.t, s.cluster.WithoutAPIServer(s.t.Context(), func() {
		forRun.deletes.Release()
		forSweep.deletes.Release()
		assert.Equal(s.t, 1, sweep.Wait())
		assert.Contains(s.t, sweep.Stderr(), "the sweep stopped early")
		run.AwaitLog("the sweep stopped early")
	}))

	assert.Zero(s.t, once.sweep(apply...).Wait())
	forSweep.assertCleared()
	run.Await("it cleared the backlog", forRun.cleared)
	forRun.assertCleared()
}

func waitsForConversion(s *scene) {
	ctx, l, single := s.t.Context(), newLeftovers(), deletedPod("single")
	s.create(append(l.all(), single)...)
	require.NoError(s.t, s.cluster.InstallKueueCRDs(ctx, controlplane.V1beta2))
	s.create(expired("since"))
	require.NoError(s.t, s.cluster.DeadConversion(ctx))
	s.await("the older Workloads cannot be read", func() bool {
		_, err := s.Get(ctx, l.group)
		return err != nil
	})

	sweep := s.sweep(append(apply, "--min-age", "0s")...)
	run := s.run(append(apply, "--min-age", "0s", "--sweep-every", "1h")...)
	run.AwaitLog("work left undone")

	assert.Equal(s.t, 1, sweep.Wait())
	assert.Contains(s.t, sweep.Stderr(), "cannot call the conversion webhook")
	assert.Contains(s.t, reported(sweep), "unknown none Pod/failed WebhookUnreachable")
	assert.Equal(s.t, []string{"single"}, s.written(), "only what needs no Workload")

	require.NoError(s.t, s.cluster.InstallKueueCRDs(ctx, controlplane.V1beta2))

	awaitReport(run, append(work(handler.Applied), "applied delete Workload/since RetentionExpired")...)
	run.Stop()
	s.assertTidied(l)
	assert.ElementsMatch(s.t, []string{"single", "failed", "old", "expired", "since"}, s.written())
}

func finishesWithoutConversion(s *scene) {
	orphan := admitted("orphan", fixture.Job("lost"))
	s.create(orphan)
	require.NoError(s.t, s.cluster.DeadConversion(s.t.Context()))
	s.await("the Workload cannot be converted", func() bool {
		_, err := s.Get(s.t.Context(), orphan)
		return err != nil
	})

	epilog := s.sweep(applyAtOnce...)

	assert.Equal(s.t, reclaimed("orphan"), reported(epilog))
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
	watched.create(deletedPod("missed"), fixture.Pod("running").Deleting())

	require.NoError(s.t, s.cluster.ForgetHistory(s.t.Context()))
	secondPage.Release()
	podWatch.Release()

	assert.Zero(s.t, sweep.Wait())
	assert.Len(s.t, inState(sweep, handler.Planned), onePage+1)
	assert.True(s.t, slices.ContainsFunc(s.tap.Exchanges(), func(e controlplane.Exchange) bool { return e.Status == http.StatusGone }), "the token had expired")
	awaitReport(run, "applied release Pod/missed PodDeleted", "waiting none Pod/running StillRunning")
	assert.Empty(s.t, s.written())
	assert.ElementsMatch(s.t, []string{"swept", "missed"}, watched.written())
}
