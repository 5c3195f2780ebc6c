package cluster

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

const (
	kueueGroup    = "/apis/kueue.x-k8s.io"
	workloadsPath = kueueGroup + "/v1beta2/namespaces/team-a/workloads"
	podsPath      = "/api/v1/namespaces/team-a/pods"
)

// server is an API server that gives canned answers, and a client of it whose clock stands still.
type server struct {
	client *Client

	mu       sync.Mutex
	routes   map[string][]answer
	requests []request
	now      time.Time
}

type answer struct {
	code int
	body string
}

type request struct {
	*http.Request
	body string
}

func newServer(t *testing.T) *server {
	t.Helper()
	s := &server{routes: map[string][]answer{}, now: fixture.Now}
	listener := httptest.NewServer(s)
	t.Cleanup(listener.Close)

	var err error
	s.client, err = New(&rest.Config{Host: listener.URL})
	require.NoError(t, err)
	s.client.now = func() time.Time { return s.now }
	s.serveKueue("v1beta2", "v1beta2", "v1beta1")
	return s
}

// on sets a path's answers. The last one repeats, and a path with none is not served.
func (s *server) on(path string, answers ...answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.routes[path] = answers
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request{r, string(body)})

	answers := s.routes[r.URL.Path]
	if len(answers) == 0 {
		http.NotFound(w, r)
		return
	}
	if len(answers) > 1 {
		s.routes[r.URL.Path] = answers[1:]
	}
	w.Header().Set("Content-Type", "application/json")
	if answers[0].code == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "7")
	}
	if answers[0] == brokenOff {
		w.Header().Set("Content-Length", "1000")
	}
	w.WriteHeader(answers[0].code)
	_, _ = io.WriteString(w, answers[0].body)
}

// to returns the requests for a path and those below it.
func (s *server) to(path string) []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r request) bool { return !strings.HasPrefix(r.URL.Path, path) })
}

// params returns one query parameter of each request for a path.
func (s *server) params(path, name string) []string {
	var values []string
	for _, r := range s.to(path) {
		values = append(values, r.URL.Query().Get(name))
	}
	return values
}

// storedAs is the storageVersionHash of Workloads stored in each version.
var storedAs = map[string]string{"v1beta1": "/RGEkJN+gBs=", "v1beta2": "LoA7GA7oSOM="}

func (s *server) serveKueue(stored string, served ...string) {
	var versions []string
	for _, version := range served {
		versions = append(versions, fmt.Sprintf(`{"version":%q}`, version))
		s.on(kueueGroup+"/"+version, ok(`{"resources":[
			{"name":"admissionchecks","kind":"AdmissionCheck"},
			{"name":"workloads/status","kind":"Workload","namespaced":true},
			{"name":"workloads","kind":"Workload","namespaced":true,"storageVersionHash":"`+storedAs[stored]+`"}]}`))
	}
	s.on(kueueGroup, ok(`{"versions":[`+strings.Join(versions, ",")+`]}`))
}

func ok(body string) answer { return answer{http.StatusOK, body} }

// brokenOff is an answer whose connection ends before it does.
var brokenOff = ok(`{"items":[`)

// failure is a Status, with any further fields given as JSON.
func failure(code int, fields ...string) answer {
	status := fmt.Sprintf(`"kind":"Status","apiVersion":"v1","status":"Failure","code":%d`, code)
	return answer{code, "{" + strings.Join(append(fields, status), ",") + "}"}
}

// list is one page. Its kind matters only for pods.
func list(next string, items ...fixture.Builder) answer {
	encoded := make([]string, len(items))
	for i, item := range items {
		encoded[i] = string(fixture.JSON(item))
	}
	return ok(fmt.Sprintf(`{"kind":"PodList","apiVersion":"v1","metadata":{"resourceVersion":"40","continue":%q},"items":[%s]}`, next, strings.Join(encoded, ",")))
}

func names(objects []object.Object) []string {
	var all []string
	for _, obj := range objects {
		all = append(all, obj.Header().Name)
	}
	return all
}
