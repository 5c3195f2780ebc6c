package integration

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestALiveReplayDoesTheWorkThatTriageSent(t *testing.T) {
	s := newScene(t)
	named, other := hanging("named"), hanging("other")
	s.create(named, other)
	replay := func(work event.HandlerWork) {
		line, err := event.ToJSON(event.Work{Handlers: []event.HandlerWork{work}}.Event(time.Now()))
		require.NoError(t, err)
		file := filepath.Join(t.TempDir(), "dead-letters.jsonl")
		require.NoError(t, os.WriteFile(file, line, 0o600))
		require.Zero(t, s.start("replay", file, "--live", "--apply").Wait())
	}
	subject := event.SubjectOf(fixture.Object(named.In(s.Namespace)).Header().Ref())

	replay(event.HandlerWork{Name: "workloadgc", Subjects: []event.Subject{subject}})
	assert.True(t, s.gone(named))
	assert.False(t, s.gone(other))

	replay(event.HandlerWork{Name: "workloadgc", Sweep: true})
	assert.True(t, s.gone(other))
}
