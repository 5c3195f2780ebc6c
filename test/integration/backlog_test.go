package integration

import (
	"net/http"
	"path"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

const (
	backlogSize = 3 * engine.MaxConcurrency
	lastDone    = "expired-0009"
	firstHeld   = "expired-0010"
)

// backlog is expired Workloads, over which a sweep comes to a stand between a patch and its delete.
type backlog struct {
	*scene
	bystanders []fixture.Builder
	before     map[string]string
	deletes    *controlplane.Hold
}

func (s *scene) newBacklog() backlog {
	s.t.Helper()
	// One is listed before the place where the sweep stands, and one after.
	b := backlog{scene: s, bystanders: []fixture.Builder{fixture.Workload("active").Reserved(), fixture.Workload("recent").FinishedAt("Succeeded", time.Now())}}
	s.create(b.bystanders...)
	s.createExpired(backlogSize, kueue.WorkloadFinalizer)
	b.before = s.versions(b.bystanders...)
	b.deletes = s.tap.HoldAll(func(r *http.Request) bool { return r.Method == http.MethodDelete && path.Base(r.URL.Path) >= firstHeld })
	return b
}

func (b backlog) awaitHalfDone(epilog *product.Process) {
	b.t.Helper()
	epilog.Await("it has patched a Workload that it is yet to delete", b.deletes.Arrived)
}

func (b backlog) cleared() bool { return len(b.workloads()) <= len(b.bystanders) }

func (b backlog) assertCleared() {
	b.t.Helper()
	assert.Len(b.t, b.workloads(), len(b.bystanders))
	assert.Equal(b.t, b.before, b.versions(b.bystanders...))
}
