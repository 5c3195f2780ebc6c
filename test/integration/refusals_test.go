package integration

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

func TestOneRefusedObjectHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for _, refused := range []admissionv1.OperationType{admissionv1.Update, admissionv1.Delete} {
		t.Run(string(refused), func(t *testing.T) {
			s := newScene(t)
			const others = 20
			first := expired("at-the-front")
			s.create(first)
			s.createExpired(others, kueue.WorkloadFinalizer)
			s.deny(refused, `oldObject.metadata.name == "at-the-front"`, "will not touch a spec with "+fixture.Secret)

			epilog := s.sweep(apply...)

			assert.Equal(t, 1, epilog.Wait())
			assert.Len(t, inState(epilog, handler.Applied), others)
			blocked := inState(epilog, handler.Blocked)
			require.Len(t, blocked, 1)
			assert.Equal(t, "AdmissionDenied", blocked[0].Reason)
			assert.Contains(t, blocked[0].Message, "ValidatingAdmissionPolicy "+s.Namespace)
			assert.NotContains(t, epilog.Stdout()+epilog.Stderr(), fixture.Secret)
			assert.Len(t, s.workloads(), 1)
			assert.Nil(t, s.get(first).GetDeletionTimestamp(), "the refused Workload is no more stuck than it was")

			assert.Equal(t, product.Accepted, s.serve(apply...).Post(product.Ping()), "sending the event again would not help")
		})
	}
}

func TestARefusedWriteNamesTheMissingPermission(t *testing.T) {
	s, l := newScene(t), newLeftovers()
	s.create(l.all()...)
	s.allowReading()

	epilog := s.sweep(append(apply, "--as", "reader")...)

	assert.Equal(t, 1, epilog.Wait())
	assert.ElementsMatch(t, []string{
		"blocked release Pod/failed Forbidden", "blocked finish Workload/old Forbidden", "blocked delete Workload/expired Forbidden",
	}, reported(epilog))
	for _, finding := range epilog.Findings() {
		assert.Regexp(t, `^User "reader" cannot patch resource "(pods|workloads|workloads/status)".*; grant that permission`, finding.Message)
	}
}

func TestAnUnusableClusterGivesOneLineWithTheRemedy(t *testing.T) {
	t.Parallel()
	cluster := commonCluster(t)
	nobody, err := cluster.KubeconfigFor("nobody")
	require.NoError(t, err)
	closed := closedPort(t)

	for _, tc := range []struct {
		name  string
		flags []string
		want  string
	}{
		{"no kubeconfig", nil, `pass --kubeconfig or set KUBECONFIG`},
		{"unreachable server", []string{"--kubeconfig", kubeconfig(t, closed, nil)}, closed + `.*check the network, --kubeconfig and --context`},
		{"wrong credentials", []string{"--kubeconfig", kubeconfig(t, cluster.Config.Host, cluster.Config.CAData)}, `log in again`},
		{"missing permission", []string{"--kubeconfig", nobody}, `User "nobody" cannot list resource "pods".*grant that permission`},
	} {
		for _, command := range []string{"sweep", "run"} {
			t.Run(fmt.Sprintf("%s with %s", command, tc.name), func(t *testing.T) {
				epilog := product.Run(t, append([]string{command}, tc.flags...)...)

				assert.Equal(t, 1, epilog.Wait())
				assert.Empty(t, epilog.Stdout())
				assert.Equal(t, 1, strings.Count(epilog.Stderr(), "\n"))
				assert.Regexp(t, "^epilog: .*"+tc.want, epilog.Stderr())
			})
		}
	}
}

func TestServeAsksForARetryWhileTheClusterIsAway(t *testing.T) {
	t.Parallel()
	epilog := product.Serve(t, "-A", "--kubeconfig", kubeconfig(t, closedPort(t), nil))

	answer := epilog.Post(product.Reference(handler.Updated, expired("expired").API()))

	assert.Equal(t, http.StatusServiceUnavailable, answer.Status)
	assert.NotEmpty(t, answer.RetryAfter)
	assert.Contains(t, answer.Body, "the API server did not answer")
	epilog.Stop()
}

func closedPort(t *testing.T) (url string) {
	t.Helper()
	url, err := controlplane.ClosedURL()
	require.NoError(t, err)
	return url
}

// kubeconfig writes one with a token that no server knows.
func kubeconfig(t *testing.T, server string, authority []byte) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: server, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: "expired"}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path))
	return path
}
