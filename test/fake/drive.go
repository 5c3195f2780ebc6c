package fake

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// Findings collects what an engine reports.
type Findings struct {
	mu  sync.Mutex
	all []handler.Finding
}

// Report is an engine.Config's Report.
func (f *Findings) Report(finding handler.Finding) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.all = append(f.all, finding)
}

// All returns the findings so far.
func (f *Findings) All() []handler.Finding {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.all)
}

// Lines returns the findings in sorted order, as "release a: Replaced" for a
// change that was planned or made, and as "waiting b: AwaitingReplacement" for the rest.
func (f *Findings) Lines() []string {
	var lines []string
	for _, finding := range f.All() {
		verb := string(finding.State)
		if finding.State == handler.Planned || finding.State == handler.Applied {
			verb = string(finding.Action)
		}
		lines = append(lines, fmt.Sprintf("%s %s: %s", verb, finding.Name, finding.Reason))
	}
	slices.Sort(lines)
	return lines
}

// Config returns an engine's configuration for all namespaces at fixture.Now, and where its findings go.
func (c *Cluster) Config(apply bool, handlers ...handler.Handler) (engine.Config, *Findings) {
	findings := &Findings{}
	config := engine.Config{
		Handlers: handlers, Source: c, Report: findings.Report, TimerHorizon: 24 * time.Hour,
		Scope: object.Scope{All: true}, Now: func() time.Time { return fixture.Now },
	}
	if apply {
		config.Applier = c
	}
	return config, findings
}

// Sweep runs one sweep.
func (c *Cluster) Sweep(ctx context.Context, apply bool, handlers ...handler.Handler) (*Findings, engine.Outcome) {
	config, findings := c.Config(apply, handlers...)
	return findings, engine.New(config).Sweep(ctx)
}

// Settle previews, applies and sweeps again, and returns the preview's Lines. It holds every
// decision to four promises: a preview writes nothing, applying does what the preview
// said, the objects show what was reported, and then there is nothing more to write.
func (c *Cluster) Settle(t require.TestingT, handlers ...handler.Handler) []string {
	ctx := context.Background()
	before := len(c.Requests(Patch, Delete))
	preview, _ := c.Sweep(ctx, false, handlers...)
	require.Len(t, c.Requests(Patch, Delete), before, "the preview wrote")

	applied, _ := c.Sweep(ctx, true, handlers...)
	require.Equal(t, preview.Lines(), applied.Lines(), "applying disagreed with the preview")

	c.requireEffects(t, applied.All())

	writes := c.Requests(Patch, Delete)
	c.Sweep(ctx, true, handlers...)
	require.Equal(t, writes, c.Requests(Patch, Delete), "the second sweep wrote")
	return preview.Lines()
}

// requireEffects judges by the findings and the stored objects alone, so that it does not check the model of writes against itself.
func (c *Cluster) requireEffects(t require.TestingT, findings []handler.Finding) {
	for _, f := range findings {
		before := f.Object.Header()
		after := c.Peek(before.Ref())
		if f.State != handler.Applied {
			continue
		}
		if after == nil {
			deleted := slices.ContainsFunc(c.Requests(Delete), func(r Request) bool { return r.Ref == before.Ref() })
			require.True(t, before.Deleting() || deleted, "%s is gone, and nobody deleted it", before.Ref())
			continue
		}
		switch f.Action {
		case handler.ActionRelease:
			require.Less(t, len(after.Header().Finalizers), len(before.Finalizers), "%s was not released", before.Ref())
		case handler.ActionFinish:
			require.True(t, after.(*object.Workload).Finished(), "%s was not finished", before.Ref())
		case handler.ActionDelete:
			require.True(t, after.Header().Deleting(), "%s was not deleted", before.Ref())
		}
	}
}

// Reader returns the engine's reader for the cluster, to ask a handler for a plan without carrying it out.
func (c *Cluster) Reader() handler.Reader {
	config, _ := c.Config(false)
	return engine.New(config).Reader()
}

// Timers sweeps, and returns the times at which the handlers asked to look again.
func (c *Cluster) Timers(ctx context.Context, handlers ...handler.Handler) (*Findings, []time.Time) {
	config, findings := c.Config(true, handlers...)
	e := engine.New(config)
	e.Sweep(ctx)
	return findings, slices.SortedFunc(maps.Values(maps.Collect(e.Timers())), time.Time.Compare)
}

// Refuse returns a Before that fails the requests with that verb and kind.
func Refuse(verb Verb, kind string, cause fault.Cause) func(Request) error {
	return func(r Request) error {
		if r.Verb == verb && r.Kind.Kind == kind {
			return fault.New(cause, "refused by the test")
		}
		return nil
	}
}
