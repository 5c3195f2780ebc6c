package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

func TestAMisspeltNamespaceEndsACommand(t *testing.T) {
	s := newScene(t)
	s.create(fixture.Workload("done").Finished("Succeeded"))
	for command, args := range map[string][]string{
		"sweep":   {"--retention", "0s", "--apply"},
		"explain": {"clusterqueue/gpus"},
		"replay":  {"--live", "-"},
		"release": nil,
	} {
		epilog := s.start(command, append(args, "-n", "misspelt")...)
		assert.Equal(t, 1, epilog.Wait(), command)
		assert.Contains(t, epilog.Stderr(), "has no namespace misspelt", command)
		assert.NotContains(t, epilog.Stderr(), "nothing to do", command)
	}
	assert.Empty(t, s.written())
}

func TestANamespaceThatMayNotBeReadIsNotTakenForMisspelt(t *testing.T) {
	s := newScene(t)
	s.allow("tenant", []string{"get", "list"}, "pods", "jobs", "workloads")
	assert.Contains(t, s.sweep("--as", "tenant").Stderr(), "nothing to do")
}

func TestAMisspeltNamespaceIsAWarningToWhatKeepsRunning(t *testing.T) {
	s := newScene(t)
	for command, args := range map[string][]string{"run": nil, "serve": {"--listen", "127.0.0.1:0"}} {
		epilog := s.start(command, append(args, "-n", "misspelt", "--apply")...)
		epilog.AwaitLog(`check -n" namespace=misspelt`)
		epilog.AwaitLog("apply=true")
	}
}

func TestNothingIsChangedByWhatCouldNotBePaused(t *testing.T) {
	s := newScene(t)
	s.create(fixture.Workload("done").Finished("Succeeded"))
	flags := []string{"--state-namespace", "mislaid", "--retention", "0s", "--apply"}

	run := s.start("run", flags...)
	assert.Equal(t, 1, run.Wait())
	assert.Contains(t, run.Stderr(), "namespace mislaid does not exist")

	serve := s.serve(flags...)
	serve.Post(product.Ping())
	awaitReport(serve.Process, "unknown delete Workload/done Invalid")
	assert.Empty(t, s.written())
}
