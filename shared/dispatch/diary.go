package dispatch

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/shared/writer"
)

// diary is what one handler's part in a pass adds to its stored record.
type diary struct {
	// before is the record as the pass began.
	before state.Record

	mu        sync.Mutex
	succeeded bool
	failure   *fault.Error // of the cluster, not of one object
	refused   map[types.UID]*fault.Error
	mended    []types.UID
	summary   state.Summary
	partial   bool // a listing was skipped
}

// guard spares the cluster a change that it refused a moment ago.
func (d *diary) guard(now time.Time) writer.Guard {
	return func(_ context.Context, change plan.Change) *plan.Finding {
		held := d.before.Refused[change.Target.Header().UID].Holds(now)
		if held == nil {
			return nil
		}
		return new(change.Blocked(held))
	}
}

func (d *diary) note(finding plan.Finding) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if since, stuck := finding.StuckSince(); stuck {
		d.summary.Add(state.Summary{Stuck: 1, OldestStuck: since})
	}
	_, wasRefused := d.before.Refused[finding.UID]
	switch cause := finding.Cause(); {
	case finding.State == plan.Applied:
		if d.succeeded = true; wasRefused {
			d.mended = append(d.mended, finding.UID)
		}
	case cause == "" || finding.Fault.Recalled:
	case clusterWide(cause):
		d.fail(finding.Fault)
	case finding.State == plan.Blocked && !cause.Transient() && (wasRefused || len(d.refused) < state.MaxRefused):
		if d.refused == nil {
			d.refused = map[types.UID]*fault.Error{}
		}
		d.refused[finding.UID] = finding.Fault
	}
}

func (d *diary) listFailed(failed *fault.Error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// After push-back or an interruption the sweep keeps its place, and so misses nothing.
	d.partial = d.partial || failed.Cause.Failure() && !pushedBack(failed.Cause) && failed.Cause != fault.Interrupted
	d.fail(failed)
}

func (d *diary) fail(failed *fault.Error) {
	if clusterWide(failed.Cause) && (d.failure == nil || failed.RetryAfter > d.failure.RetryAfter) {
		d.failure = failed
	}
}

// clusterWide reports whether the next object would likely meet the same failure.
func clusterWide(cause fault.Cause) bool {
	return cause.Transient() && cause != fault.Conflict && cause != fault.Expired && cause != fault.Interrupted
}

// hasNews reports whether the record needs writing. Most events give no reason to.
func (d *diary) hasNews() bool {
	return d.failure != nil || len(d.refused) > 0 || len(d.mended) > 0 || d.succeeded && d.before.Backoff.Failures > 0
}

// enter writes the diary into the record, once the pass has ended.
func (d *diary) enter(r *state.Record, now time.Time) {
	// A wait that began during the pass is newer than its success.
	if d.succeeded && r.Backoff.Holds(now) == nil {
		r.Backoff = state.Backoff{}
	}
	if d.failure != nil {
		r.Backoff = r.Backoff.After(d.failure, now)
	}
	for _, uid := range d.mended {
		delete(r.Refused, uid)
	}
	for uid, refusal := range d.refused {
		r.Refuse(uid, refusal, now)
	}
}
