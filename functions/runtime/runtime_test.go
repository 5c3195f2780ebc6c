package runtime_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/functions/runtime"
	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

func run(ctx context.Context, args []string) error {
	return runtime.Run(ctx, args, workloadgc.New)
}

func start(t *testing.T, api *product.APIServer, env []string, args ...string) *product.Inline {
	t.Helper()
	namespace := expired("").API().GetNamespace()
	return product.StartInline(t, run, env, append(args, "--kubeconfig", api.Kubeconfig, "-n", namespace, "--apply", "--retention=1h")...)
}

func expired(name string) fixture.Builder {
	return fixture.Workload(name).Released().FinishedAt("Succeeded", time.Now().Add(-24*time.Hour))
}

// expire stores an expired Workload, and returns the event about it.
func expire(api *product.APIServer, name string) event.Event {
	api.Put(fixture.JSON(expired(name)))
	return product.Resource(handler.Updated, expired(name).API())
}

// collect starts a server that keeps what is posted to it.
func collect(t *testing.T) (url string, posted chan *http.Request) {
	posted = make(chan *http.Request, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		kept := r.Clone(t.Context())
		kept.Body = io.NopCloser(strings.NewReader(string(body)))
		posted <- kept
	}))
	t.Cleanup(server.Close)
	return server.URL, posted
}

func read(t *testing.T, body io.Reader) []byte {
	text, err := io.ReadAll(body)
	require.NoError(t, err)
	return text
}

func TestBadSettingsStopTheStart(t *testing.T) {
	for says, tc := range map[string]struct{ arg, variable, value string }{
		"go together":            {"--oidc-audience=a", "EPILOG_OIDC_SUBJECTS", ""},
		"more than 0s":           {"-A", "EPILOG_SWEEP_DEADLINE", "0s"},
		"K_SINK":                 {"-A", "K_SINK", "broker"},
		"K_LOGGING_CONFIG":       {"-A", "K_LOGGING_CONFIG", "{"},
		"K_OBSERVABILITY_CONFIG": {"-A", "K_OBSERVABILITY_CONFIG", `{"tracing":{"protocol":"smoke"}}`},
	} {
		t.Run(says, func(t *testing.T) {
			t.Setenv(tc.variable, tc.value)
			assert.ErrorContains(t, run(t.Context(), []string{tc.arg, "--listen=127.0.0.1:0", "--kubeconfig", product.NewAPIServer(t, nil).Kubeconfig}), says)
		})
	}
}

func TestEveryChangeIsOneLogLine(t *testing.T) {
	api := product.NewAPIServer(t, func(w http.ResponseWriter, r *http.Request) bool {
		refuse := r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "/refused")
		if refuse {
			w.WriteHeader(http.StatusForbidden)
		}
		return refuse
	})
	expire(api, "refused")
	want := []string{"blocked delete Workload/refused Forbidden"}
	for i := range 300 { // Knative samples from the hundredth like line in a second.
		expire(api, fmt.Sprint("w", i))
		want = append(want, fmt.Sprintf("applied delete Workload/w%d RetentionExpired", i))
	}
	function := start(t, api, nil)

	assert.Equal(t, product.Accepted, function.Post(product.Ping()))

	assert.ElementsMatch(t, want, function.Changes())
	assert.NotContains(t, function.Log(), fixture.Secret)
}

func TestNothingChangesWhereNobodyCouldPauseIt(t *testing.T) {
	api := product.NewAPIServer(t, func(w http.ResponseWriter, r *http.Request) bool {
		absent := r.URL.Path == "/api/v1/namespaces/epilgo"
		if absent {
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"NotFound","code":404,"details":{"name":"epilgo","kind":"namespaces"}}`)
		}
		return absent
	})
	function := start(t, api, nil, "--state-namespace=epilgo")

	function.Post(expire(api, "w"))

	assert.Empty(t, api.Writes())
	assert.Contains(t, function.Log(), "check --state-namespace")
}

func TestAChangeEventCannotLoop(t *testing.T) {
	api := product.NewAPIServer(t, nil)
	sink, posted := collect(t)
	function := start(t, api, []string{"K_SINK=" + sink})
	function.Post(expire(api, "first"))
	request := <-posted
	change, err := event.FromBinary("ce-", request.Header, read(t, request.Body))
	require.NoError(t, err)
	expire(api, "second")

	assert.Equal(t, product.Accepted, function.Post(change))

	require.NoError(t, function.Stop())
	assert.Equal(t, []string{"DELETE workloads/first"}, api.Writes())
	assert.Empty(t, posted)
}

func TestRepliesCarryASweepAcrossProcesses(t *testing.T) {
	api := product.NewAPIServer(t, nil)
	expire(api, "a")
	expire(api, "b")
	reply := start(t, api, nil, "--sweep-deadline=1ns").Post(product.Ping()).Reply
	require.NotNil(t, reply)
	assert.Equal(t, event.ContinueType, reply.Type())
	assert.Equal(t, map[string]any{"handler": "workloadgc", "hop": "1"}, reply.Extensions())

	assert.Equal(t, product.Accepted, start(t, api, nil).Post(*reply))

	assert.Equal(t, []string{"DELETE workloads/a", "DELETE workloads/b"}, api.Writes())
}

func TestMetricsOutliveTheProcess(t *testing.T) {
	api := product.NewAPIServer(t, nil)
	collector, _ := collect(t)
	earlier := start(t, api, []string{fmt.Sprintf(`K_OBSERVABILITY_CONFIG={"metrics":{"protocol":"http/protobuf","endpoint":%q}}`, collector)})
	earlier.Post(expire(api, "a"))
	require.NoError(t, earlier.Stop())

	closed, err := controlplane.ClosedURL()
	require.NoError(t, err)
	_, address, _ := strings.Cut(closed, "://")
	function := start(t, api, nil, "--metrics-listen", address)
	expire(api, "b")
	function.Post(product.Ping())
	function.Post(event.New("made.up", "test", time.Now()))

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := http.Get("http://" + address + "/metrics")
		require.NoError(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		for _, series := range []string{
			`epilog_changes_total{action="delete",handler="workloadgc",.*reason="RetentionExpired",state="applied"} 2`,
			`epilog_events_total{.*relevant="true",type="dev.knative.sources.ping"} 1`,
			`epilog_events_total{.*relevant="false",type="other"} 1`,
			`epilog_last_sweep_timestamp_seconds{handler="workloadgc".*} [1-9].*`,
			`epilog_backoff_failures{.*} 0`, `epilog_backoff_until_timestamp_seconds{.*} 0`, `epilog_refused_objects{.*} 0`,
			`epilog_stuck_objects{.*} 0`, `epilog_oldest_stuck_timestamp_seconds{.*} 0`,
		} {
			assert.Regexp(t, "(?m)^"+series+"$", string(page))
		}
	}, product.Patience, product.Poll)
}

func TestASpanContinuesTheEventsTrace(t *testing.T) {
	const trace, parent = "0123456789abcdef0123456789abcdef", "fedcba9876543210"
	api := product.NewAPIServer(t, nil)
	expire(api, "a")
	expire(api, "b")
	collector, posted := collect(t)
	config := fmt.Sprintf(`K_OBSERVABILITY_CONFIG={"tracing":{"protocol":"http/protobuf","endpoint":%q,"samplingRate":1}}`, collector)
	function := start(t, api, []string{config}, "--sweep-deadline=1ns")
	ping := product.Ping()
	ping.SetExtension("traceparent", "00-"+trace+"-"+parent+"-01")

	reply := function.Post(ping).Reply
	require.NoError(t, function.Stop())

	require.NotNil(t, reply)
	onward := strings.Split(event.Extension(reply, "traceparent"), "-")
	require.Len(t, onward, 4)
	assert.Equal(t, trace, onward[1])
	require.Len(t, posted, 1, "spans are flushed on the way out")
	exported := hex.EncodeToString(read(t, (<-posted).Body))
	assert.NotEqual(t, parent, onward[2])
	for _, id := range []string{trace, parent, onward[2]} {
		assert.Contains(t, exported, id)
	}
}

func TestWorkInFlightFinishesAndIsAnnouncedBeforeTheEnd(t *testing.T) {
	var arrived atomic.Bool
	release := make(chan struct{})
	api := product.NewAPIServer(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodDelete {
			arrived.Store(true)
			<-release
		}
		return false
	})
	sink, posted := collect(t)
	function, e := start(t, api, []string{"K_SINK=" + sink}), expire(api, "slow")
	answered, stopped := make(chan product.Answer, 1), make(chan error, 1)
	go func() {
		answer, err := function.Send(e)
		assert.NoError(t, err)
		answered <- answer
	}()
	assert.Eventually(t, arrived.Load, product.Patience, product.Poll)

	go func() { stopped <- function.Stop() }()
	assert.Eventually(t, func() bool {
		connection, err := net.Dial("tcp", function.Address)
		return err != nil || connection.Close() != nil
	}, product.Patience, product.Poll, "it stops listening")
	close(release)

	assert.Equal(t, product.Accepted, <-answered)
	assert.NoError(t, <-stopped)
	assert.Len(t, posted, 1)
}
