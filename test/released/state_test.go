package released

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/product"
)

// A record's key is derived from the scope, so the state belongs to the namespace for which it was written.
const stateNamespace = "team-b"

// The Workloads in workloads.jsonl, which are all due. The stored sweep has passed the early ones.
var (
	early = []string{"early-1", "early-2", "early-3", "early-4", "early-5"}
	all   = []string{"early-1", "early-2", "early-3", "early-4", "early-5", "late-1", "late-2", "refused"}
)

// record has the documented fields of a handler's state that tell the tests what time it was.
type record struct {
	Updated time.Time
	Backoff struct{ Until time.Time }
}

// storedRecord returns workloadgc's state, which was written together with the budget and the pause.
func storedRecord(t *testing.T) record {
	t.Helper()
	configMap := decodeLines[corev1.ConfigMap](t, readFile(t, format1("state-workloadgc.jsonl")))[0]
	return decodeLines[record](t, configMap.Data["apply.156f7f84"])[0]
}

func TestAFunctionCarriesOnFromStoredState(t *testing.T) {
	s := newScene(t, stateNamespace, "workloads.jsonl", "state-workloadgc.jsonl", "state-slicereplacer.jsonl")
	stored := storedRecord(t)
	deleted := []string{`handler="workloadgc"`, `action="delete"`, `reason="RetentionExpired"`, `state="applied"`}
	start := func() (*product.Server, metrics) {
		m := newMetrics(t)
		return product.Function(t, "workloadgc", nil, s.flags("--retention", "1d", "--metrics-listen", m.address)...), m
	}

	function, m := start()
	s.setClock(stored.Updated)
	function.Post(product.Ping())
	update := product.Ping()
	update.SetType("dev.knative.apiserver.ref.update")
	require.NoError(t, update.SetData("application/json", corev1.ObjectReference{
		APIVersion: "kueue.x-k8s.io/v1beta2", Kind: "Workload", Namespace: s.namespace, Name: "late-1",
	}))
	answer := function.Post(update)
	assert.Equal(t, http.StatusServiceUnavailable, answer.Status, "the handler is backing off")
	assert.NotEmpty(t, answer.RetryAfter)
	assert.Equal(t, all, s.workloads(), "neither the ping nor the update has changed anything")
	m.await(5, "epilog_backoff_failures")
	m.await(1, "epilog_refused_objects")
	m.await(1, "epilog_stuck_objects")
	m.await(3, "epilog_changes_total", deleted...)
	function.Stop()

	// The handler's wait is now over, and the refused Workload's lasts some minutes more.
	function, m = start()
	s.setClock(stored.Backoff.Until.Add(10 * time.Second))
	assert.Equal(t, product.Accepted, function.Post(product.Ping()))
	assert.ElementsMatch(t, append([]string{"refused"}, early...), s.workloads(), "the sweep resumes after the early Workloads")
	m.await(0, "epilog_backoff_failures")
	m.await(5+1, "epilog_stuck_objects") // The sweep had found five before it was cut short.
	m.await(3+2, "epilog_changes_total", deleted...)
	m.await(5, "epilog_changes_total", `reason="WebhookUnreachable"`, `state="blocked"`)

	assert.Equal(t, product.Accepted, function.Post(product.Ping()))
	assert.Equal(t, []string{"refused"}, s.workloads(), "the next sweep starts from the beginning")
	m.await(3+2+5, "epilog_changes_total", deleted...)
	function.Stop()

	m = newMetrics(t)
	server := product.Serve(t, s.flags("--handlers", "slicereplacer", "--metrics-listen", m.address)...)
	assert.Equal(t, product.Accepted, server.Post(product.Ping()))
	m.await(1, "epilog_quota_returned_total", `cluster_queue="cq"`, `resource="cpu"`)
}

func TestStoredChangesCountAgainstTheBudget(t *testing.T) {
	s := newScene(t, "budget", "workloads.jsonl", "budget.jsonl")
	const spent, left = 4, 2
	s.setClock(storedRecord(t).Updated)

	assert.Equal(t, map[string]int{"applied RetentionExpired": left, "waiting BudgetSpent": len(all) - left},
		s.collect("--max-changes-per-hour", strconv.Itoa(spent+left)))
	assert.Len(t, s.workloads(), len(all)-left)
}

func TestAStoredPausePauses(t *testing.T) {
	s := newScene(t, "pause", "workloads.jsonl", "pause.jsonl")
	s.setClock(storedRecord(t).Updated)

	assert.Equal(t, map[string]int{"waiting Paused": len(all)}, s.collect())
	assert.Equal(t, all, s.workloads())

	require.Zero(t, product.Run(t, "resume", "--kubeconfig", s.tap.Kubeconfig, "--state-namespace", s.namespace, "--force").Wait())
	var brakes corev1.ConfigMap
	require.NoError(t, s.Client.Get(t.Context(), client.ObjectKey{Namespace: s.namespace, Name: "epilog-brakes"}, &brakes))
	assert.NotContains(t, brakes.Data, "paused")
	assert.Equal(t, map[string]int{"applied RetentionExpired": len(all)}, s.collect())
	assert.Empty(t, s.workloads())
}

// collect has "epilog serve" sweep once, and returns the reasons that it gave.
func (s *scene) collect(flags ...string) map[string]int {
	s.t.Helper()
	server := product.Serve(s.t, append(s.flags("--handlers", "workloadgc", "--retention", "1d", "-o", "json"), flags...)...)
	assert.Equal(s.t, product.Accepted, server.Post(product.Ping()))
	server.Stop()
	return reasons(s.t, server.Process)
}

// metrics is the Prometheus endpoint of one process.
type metrics struct {
	t       *testing.T
	address string
}

func newMetrics(t *testing.T) metrics {
	t.Helper()
	url, err := controlplane.ClosedURL()
	require.NoError(t, err)
	return metrics{t: t, address: url[strings.LastIndex(url, "/")+1:]}
}

// await waits for the series with those labels to have the value, since totals are saved in the background.
func (m metrics) await(want int, name string, labels ...string) {
	m.t.Helper()
	require.EventuallyWithT(m.t, func(t *assert.CollectT) {
		request, err := http.NewRequestWithContext(m.t.Context(), http.MethodGet, "http://"+m.address+"/metrics", http.NoBody)
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(t, err)

		var values []string
		for line := range strings.Lines(string(page)) {
			if strings.HasPrefix(line, name+"{") && containsAll(line, labels) {
				values = append(values, strings.TrimSpace(line[strings.LastIndex(line, " "):]))
			}
		}
		assert.Equal(t, []string{strconv.Itoa(want)}, values)
	}, product.Patience, product.Poll, "%s%v", name, labels)
}

func containsAll(text string, parts []string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}
