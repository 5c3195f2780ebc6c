package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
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

func expiredOn(t *testing.T) (api *product.APIServer, about event.Event, flags []string) {
	expired := fixture.Workload("w").Released().FinishedAt("Succeeded", time.Now().Add(-24*time.Hour))
	api = product.NewAPIServer(t, nil)
	api.Put(fixture.JSON(expired))
	return api, product.Resource(handler.Updated, expired.API()), []string{"--kubeconfig", api.Kubeconfig, "-n", fixture.Namespace, "--retention=1h"}
}

func TestItsReplyHasAHandlerMakeTheChange(t *testing.T) {
	for _, pinged := range []bool{false, true} {
		api, e, flags := expiredOn(t)
		if pinged {
			e = product.Ping()
		}
		triage := product.StartInline(t, run, nil, append(flags, "--apply")...)

		reply := triage.Post(e).Reply

		require.NotNil(t, reply)
		assert.Equal(t, "true", event.Extension(reply, "forworkloadgc"))
		assert.Contains(t, triage.Log(), "passed on")
		assert.Empty(t, triage.Changes())
		assert.Equal(t, product.Accepted, triage.Post(*reply), "it does not answer itself")
		assert.Empty(t, api.Writes())

		collect := func(ctx context.Context, args []string) error { return runtime.Run(ctx, args, workloadgc.New) }
		assert.Equal(t, product.Accepted, product.StartInline(t, collect, nil, append(flags, "--apply")...).Post(*reply))
		assert.Equal(t, []string{"DELETE workloads/w"}, api.Writes())
	}
}

func TestWithASinkWorkIsSentThere(t *testing.T) {
	for sinkAnswers, want := range map[int]int{http.StatusAccepted: http.StatusOK, http.StatusForbidden: http.StatusServiceUnavailable} {
		_, e, flags := expiredOn(t)
		sent := make(chan http.Header, 10)
		sink := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			sent <- r.Header
			w.WriteHeader(sinkAnswers)
		}))
		t.Cleanup(sink.Close)

		answer := product.StartInline(t, run, []string{"K_SINK=" + sink.URL}, append(flags, "--apply")...).Post(e)

		assert.Equal(t, want, answer.Status)
		assert.Nil(t, answer.Reply)
		require.Len(t, sent, 1)
		assert.Equal(t, "true", (<-sent).Get("Ce-Forworkloadgc"))
	}
}

func TestWithoutApplyItLogsThePlan(t *testing.T) {
	_, e, flags := expiredOn(t)
	triage := product.StartInline(t, run, nil, flags...)

	assert.Equal(t, product.Accepted, triage.Post(e))

	assert.Equal(t, []string{"planned delete Workload/w RetentionExpired"}, triage.Changes())
}

func TestAPauseIsLogged(t *testing.T) {
	api, e, flags := expiredOn(t)
	api.Put([]byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":"default","name":"epilog-brakes"},"data":{"paused":"true"}}`))
	triage := product.StartInline(t, run, nil, append(flags, "--apply", "--state-namespace=default")...)

	assert.Equal(t, product.Accepted, triage.Post(e))
	assert.Equal(t, product.Accepted, triage.Post(e))

	assert.Equal(t, 1, strings.Count(triage.Log(), "epilog is paused"))
}

func TestADeadLetterIsLoggedAndNotHandled(t *testing.T) {
	_, _, flags := expiredOn(t)
	triage := product.StartInline(t, run, nil, append(flags, "--apply")...)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+triage.Address+"/dead-letters", http.NoBody)
	require.NoError(t, err)
	request.Header = http.Header{"Ce-Specversion": {"1.0"}, "Ce-Id": {"1"}, "Ce-Source": {"test"}, "Ce-Type": {event.PingType}, "Ce-Knativeerrorcode": {"503"}}

	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()

	assert.Equal(t, http.StatusOK, response.StatusCode)
	assert.Empty(t, response.Header.Get("Ce-Type"), "a reply would go round again")
	assert.Contains(t, triage.Log(), `"status":"503"`)
}

func TestAScrapeShowsWhatAHandlerStoredMeanwhile(t *testing.T) {
	api, e, flags := expiredOn(t)
	closed, err := controlplane.ClosedURL()
	require.NoError(t, err)
	_, address, _ := strings.Cut(closed, "://")
	flags = append(flags, "--apply", "--metrics-listen", address)
	collect := func(ctx context.Context, args []string) error { return runtime.Run(ctx, args, workloadgc.New) }
	collector := product.StartInline(t, collect, nil, flags...)
	collector.Post(e)
	require.NoError(t, collector.Stop())
	require.NotEmpty(t, api.Writes())

	product.StartInline(t, run, nil, flags...)

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := http.Get("http://" + address + "/metrics")
		require.NoError(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Regexp(t, `(?m)^epilog_changes_total{action="delete",handler="workloadgc",.*state="applied"} 1$`, string(page))
		assert.Regexp(t, `(?m)^epilog_dead_letters_total.* 0$`, string(page))
	}, product.Patience, product.Poll)
}

func TestAnUnknownHandlerStopsTheStart(t *testing.T) {
	assert.ErrorContains(t, run(t.Context(), []string{"--handlers=nosuch"}), `"nosuch" is not one of`)
}
