package command_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const examples = "../../../examples/"

const deadWork = `{"specversion": "1.0", "id": "1", "source": "epilog.dev/triage", "type": "dev.epilog.work", "forworkloadgc": "true", "data": {"handlers": [
	{"name": "workloadgc", "sweep": true, "subjects": [{"kind": "Workload", "namespace": "a", "name": "x"}, {"kind": "Workload", "namespace": "b", "name": "y"}]}]}}`

func TestReplay(t *testing.T) {
	const recording = "replay " + examples + "resource-mode.jsonl"
	for _, tc := range []struct {
		name, stdin, args string
		status            int
		want              string
	}{
		{"a timeline", "", recording, 0, "2027-01-01T06:01:41Z  team-a     pod/trainer-1 "},
		{"a tally", "", recording, 0, "Replayed 73 events up to 2027-01-01T06:02:04Z, in all namespaces: 5 planned."},
		{"JSON names the time and event", "", recording + " -o json", 0, `"time":"2027-01-01T06:01:41.`},
		{"one handler", "", recording + " --handlers slicereplacer", 0, ": 2 planned."},
		{"another namespace", `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team-b", "uid": "b"}}`, recording + " -n team-b --from-dump -", 0, ": nothing to do."},
		{"a window", "", recording + " --since 2027-01-01T06:01:47Z --until 2027-01-01T06:01:52Z", 0, ": 1 planned."},
		{"the clock runs on", "", "replay - --from-dump " + examples + "cluster-dump.json --retention 1d --since 2027-01-01 --until 2027-01-03", 0, "2027-01-02T06:05:00Z"},
		{"a bad record among good", "{\"id\": \"1\"}\n", recording + " -", 1, "standard input:1 (record 1): attribute specversion"},
		{"the rest are still replayed", "oops\n", recording + " -", 1, ": 5 planned."},
		{"a missing file", "", "replay absent.jsonl", 1, "absent.jsonl: no such file"},
		{"references", "", "replay " + examples + "reference-mode.jsonl", 1, "--live"},
		{"work from triage", deadWork, "replay -", 1, "1 event from triage"},
		{"a dump in place of events", "", "replay " + examples + "cluster-dump.json", 1, "--from-dump"},
		{"apply without live", "", recording + " --apply", 2, "--apply needs --live"},
		{"a time without a zone", "", recording + " --since 2027-01-01T06:00:00", 2, "with its zone"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := epilog(t, tc.stdin, tc.args)
			assert.Equal(t, tc.status, got.status, got.err)
			assert.Contains(t, got.out+got.err, tc.want)
		})
	}
}

func TestResend(t *testing.T) {
	for _, tc := range []struct {
		answer, status, requests int
		want                     string
	}{
		{http.StatusAccepted, 0, 2, "Sent 2 events."},
		{http.StatusBadRequest, 1, 2, "see the 2 errors above"},
	} {
		t.Run(http.StatusText(tc.answer), func(t *testing.T) {
			headers := make(chan http.Header, 10)
			broker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				headers <- r.Header
				w.WriteHeader(tc.answer)
			}))
			got := epilog(t, "", "replay "+examples+"dead-letter.jsonl --to "+broker.URL)
			broker.Close()
			close(headers)

			assert.Equal(t, tc.status, got.status)
			assert.Contains(t, got.err, tc.want)
			assert.Len(t, headers, tc.requests)
			for header := range headers {
				assert.NotEmpty(t, header.Get("Ce-Id"))
				for name := range header {
					assert.False(t, strings.HasPrefix(name, "Ce-Knativeerror") || name == "Ce-Knativebrokerttl", name)
				}
			}
		})
	}
}

func TestResentWorkKeepsToTheChosenNamespaces(t *testing.T) {
	bodies := make(chan string, 1)
	broker := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	defer broker.Close()

	got := epilog(t, deadWork, "replay - -n b --to "+broker.URL)

	require.Zero(t, got.status, got.err)
	require.Len(t, bodies, 1)
	assert.JSONEq(t, `{"handlers": [{"name": "workloadgc", "subjects": [{"kind": "Workload", "namespace": "b", "name": "y"}]}]}`, <-bodies)
}
