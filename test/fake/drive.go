package fake

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/writer"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// Findings collects what a dispatcher reports.
type Findings struct {
	mu  sync.Mutex
	all []plan.Finding
}

// Report is a dispatch.Config's Report.
func (f *Findings) Report(finding plan.Finding) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.all = append(f.all, finding)
}

// All returns the findings so far.
func (f *Findings) All() []plan.Finding {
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
		if finding.State == plan.Planned || finding.State == plan.Applied {
			verb = string(finding.Action)
		}
		lines = append(lines, fmt.Sprintf("%s %s: %s", verb, finding.Name, finding.Reason))
	}
	slices.Sort(lines)
	return lines
}

// Config returns a dispatcher's configuration for all namespaces at fixture.Now, and where its findings go.
func (c *Cluster) Config(apply bool, handlers ...handler.Handler) (dispatch.Config, *Findings) {
	findings := &Findings{}
	config := dispatch.Config{
		Handlers: handlers, Source: c, Report: findings.Report, Horizon: 24 * time.Hour,
		Writer: writer.Writer{Scope: object.Scope{All: true}, Now: func() time.Time { return fixture.Now }},
	}
	if apply {
		config.Writer.Store = c
	}
	return config, findings
}

// Sweep runs one sweep.
func (c *Cluster) Sweep(ctx context.Context, apply bool, handlers ...handler.Handler) (*Findings, dispatch.Outcome) {
	config, findings := c.Config(apply, handlers...)
	return findings, dispatch.New(config).Sweep(ctx)
}

// Settle previews, applies and sweeps again, and returns the preview's Lines. It holds
// every decision to three promises: a preview writes nothing, applying does
// what the preview said, and then there is nothing more to write.
func (c *Cluster) Settle(t require.TestingT, handlers ...handler.Handler) []string {
	ctx := context.Background()
	before := len(c.Requests(Patch, Delete))
	preview, _ := c.Sweep(ctx, false, handlers...)
	require.Len(t, c.Requests(Patch, Delete), before, "the preview wrote")

	applied, _ := c.Sweep(ctx, true, handlers...)
	require.Equal(t, preview.Lines(), applied.Lines(), "applying disagreed with the preview")

	writes := c.Requests(Patch, Delete)
	c.Sweep(ctx, true, handlers...)
	require.Equal(t, writes, c.Requests(Patch, Delete), "the second sweep wrote")
	return preview.Lines()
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
