package integration

import (
	"log/slog"
	"net/http"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/cluster"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/test/product"
)

const collector = "workloadgc"

// longRun makes the next failure earn the longest wait, which no slow machine outlasts.
var longRun = state.Backoff{Failures: 6}

func TestBackoffOutlivesTheProcess(t *testing.T) {
	s, old := newScene(t), expired("old")
	s.create(old)
	uid := s.get(old).GetUID()
	s.editRecord(func(r *state.Record) { r.Refused = map[types.UID]state.Backoff{uid: longRun} })
	revive, err := s.cluster.DeadWebhook(t.Context(), "dead.example.com", workloads, s.Namespace)
	require.NoError(t, err)
	update := product.Resource(handler.Updated, s.get(old))
	killed, replica := s.function(collector, apply...), s.function(collector, apply...)

	require.Equal(t, http.StatusServiceUnavailable, killed.Post(update).Status)
	killed.Kill()
	require.NoError(t, revive())
	earned, restarted := s.record().Refused[uid], s.function(collector, apply...)

	for _, function := range []*product.Server{restarted, replica} {
		answer := function.Post(update)
		assert.Equal(t, http.StatusServiceUnavailable, answer.Status)
		wait, err := strconv.Atoi(answer.RetryAfter)
		require.NoError(t, err)
		assert.Greater(t, time.Duration(wait)*time.Second, 2*state.FirstDelay, "the delay did not start again")
		assert.Equal(t, product.Accepted, function.Post(product.Ping()), "the sweep itself was done")
	}
	assert.Equal(t, map[string]int{"old": 1}, s.attempts(http.MethodPatch))
	assert.Equal(t, longRun.Failures+1, earned.Failures)
	assert.Equal(t, earned, s.record().Refused[uid])

	s.editRecord(func(r *state.Record) { r.Refused[uid] = state.Backoff{Failures: earned.Failures, Until: time.Now()} })
	assert.Equal(t, product.Accepted, restarted.Post(update))
	assert.True(t, s.gone(old))
	assert.Empty(t, s.record().Refused, "a success clears it")
}

func TestARefusedObjectBacksOffAlone(t *testing.T) {
	s, refused := newScene(t), expired("refused").Released()
	s.create(refused, expired("before").Released())
	s.editRecord(func(r *state.Record) { r.Refused = map[types.UID]state.Backoff{s.get(refused).GetUID(): longRun} })
	s.deny(admissionv1.Delete, `oldObject.metadata.name == "refused"`, "keep it")
	killed := s.function(collector, apply...)
	follow(t, killed, product.Ping())
	killed.Kill()

	s.create(expired("since").Released())
	follow(t, s.function(collector, apply...), product.Ping())

	assert.Equal(t, map[string]int{"before": 1, "refused": 1, "since": 1}, s.attempts(http.MethodDelete))
	assert.Len(t, s.workloads(), 1)
	assert.Zero(t, s.record().Backoff)
}

// attempts counts epilog's requests of that method by the name of the Workload.
func (s *scene) attempts(method string) map[string]int {
	attempts := map[string]int{}
	for _, write := range s.tap.Writes() {
		if write.Method == method && strings.Contains(write.URL.Path, "/workloads/") {
			attempts[path.Base(write.URL.Path)]++
		}
	}
	return attempts
}

// record returns what an applying workloadgc has stored.
func (s *scene) record() state.Record { return s.store().Load(s.t.Context(), collector) }

func (s *scene) editRecord(change func(*state.Record)) {
	s.store().Update(s.t.Context(), collector, change)
}

func (s *scene) store() *state.Store {
	s.t.Helper()
	client, err := cluster.New(s.cluster.Config)
	require.NoError(s.t, err)
	return &state.Store{
		ConfigMaps: state.ConfigMaps{Client: client, Namespace: s.Namespace}, Scope: object.Scope{Namespaces: []string{s.Namespace}},
		Apply: true, Now: time.Now, Log: slog.Default(),
	}
}
