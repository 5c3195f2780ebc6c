package jobs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// Kubernetes 1.34.0 refuses any change to the start time of a Job that is not suspended.
func TestJobsResumeWhereTheStartTimeIsFixed(t *testing.T) {
	t.Parallel()
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{Workloads: controlplane.NoKueue, APIServer: "kube-apiserver-1.34.0"})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Stop()) })
	l := &lab{Cluster: cluster}
	version, err := l.Clientset.Discovery().ServerVersion()
	require.NoError(t, err)
	require.Contains(t, version.GitVersion, "v1.34.0")
	longAgo := time.Now().Add(-2 * time.Hour)

	t.Run("a suspension clears the start time", func(t *testing.T) {
		s := l.newSide(t, true)
		s.submit("activeDeadlineSeconds: 3600")
		s.sweep("--apply")
		s.pod()
		s.edit(s.subject, "suspend: true")
		s.sweep("--apply")
		s.ends("Suspended=True", "started=false", "active=0")
		s.pods(0)

		s.edit(s.subject, "suspend: false")
		s.sweep("--apply")
		s.succeed(s.pod())
		s.sweep("--apply")
		s.ends(complete, "JobResumed", "failed=0")
	})

	t.Run("a start time that is still set stays, and the deadline counts from the resumption", func(t *testing.T) {
		s := l.newSide(t, true)
		s.submit("suspend: true, activeDeadlineSeconds: 3600")
		s.sweep("--apply")
		s.editStatus(s.subject, "startTime: "+stamp(longAgo))
		s.edit(s.subject, "suspend: false")
		s.sweep("--apply")
		s.reaches("JobResumed", "active=1")
		assert.Equal(t, longAgo.Unix(), s.job().Status.StartTime.Unix())

		s.editStatus(s.subject, `conditions: [{type: Suspended, status: "False", lastTransitionTime: `+stamp(longAgo.Add(time.Minute))+"}]")
		s.sweep("--apply")
		s.reaches("DeadlineExceeded")
	})
}
