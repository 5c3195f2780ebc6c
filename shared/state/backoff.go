package state

import (
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/epilog-k8s/epilog/shared/fault"
)

const (
	// FirstDelay is the wait after one failure. It doubles up to MaxDelay.
	FirstDelay = 10 * time.Second
	// MaxDelay is the longest wait, before jitter.
	MaxDelay = 10 * time.Minute
	// Jitter only ever lengthens a wait, by up to this share.
	jitter = 0.2
	// No wait is longer, whatever an API server or a wrong clock says.
	longestWait = time.Hour

	// MaxRefused bounds a record's size. Objects beyond it are simply tried by every sweep.
	MaxRefused = 100
	maxMessage = 200
)

// Backoff is a run of failures, and the wait that it has earned.
type Backoff struct {
	Failures int         `json:"failures"`
	Since    time.Time   `json:"since,omitzero"`
	Until    time.Time   `json:"until"`
	Cause    fault.Cause `json:"cause"`
	Message  string      `json:"message"`
}

// Holds returns the failure to report in place of trying, or nil if the wait is over. One that has
// yet to begin was timed by a fast clock, which an API server that was away could not correct.
func (b Backoff) Holds(now time.Time) *fault.Error {
	remaining := b.Until.Sub(now)
	if remaining <= 0 || remaining > longestWait || b.Since.Sub(now) > FirstDelay {
		return nil
	}
	held := fault.New(b.Cause, "not tried until %s, because %s", b.Until.UTC().Format(time.RFC3339), b.Message)
	held.RetryAfter, held.Recalled = remaining, true
	return held
}

// After returns the backoff that follows a failure. Failures during a wait come
// from work that was already under way, and count as the same one.
func (b Backoff) After(failed *fault.Error, now time.Time) Backoff {
	if b.Holds(now) == nil {
		b.Failures = max(b.Failures, 0) + 1
		delay := min(FirstDelay<<min(b.Failures-1, 10), MaxDelay)
		b.Since, b.Until = now, now.Add(wait.Jitter(delay, jitter))
		b.Cause, b.Message = failed.Cause, strings.ToValidUTF8(failed.Message[:min(len(failed.Message), maxMessage)], "")
	}
	if asked := now.Add(min(failed.RetryAfter, longestWait)); asked.After(b.Until) {
		b.Until = asked
	}
	return b
}

// Refuse lets one object back off alone.
func (r *Record) Refuse(uid types.UID, failed *fault.Error, now time.Time) {
	if r.Refused == nil {
		r.Refused = map[types.UID]Backoff{}
	}
	r.Refused[uid] = r.Refused[uid].After(failed, now)
	// What has long been free to try and was not refused again is gone or mended.
	maps.DeleteFunc(r.Refused, func(_ types.UID, b Backoff) bool { return now.Sub(b.Until) > longestWait })
	if len(r.Refused) > MaxRefused {
		delete(r.Refused, slices.MinFunc(slices.Collect(maps.Keys(r.Refused)), func(a, b types.UID) int {
			return r.Refused[a].Until.Compare(r.Refused[b].Until)
		}))
	}
}

// LongestBackoff returns the longest run of failures that may pass, whether the handler's or one object's.
func (r *Record) LongestBackoff() Backoff {
	longest := r.Backoff
	for _, b := range r.Refused {
		if b.Cause.Transient() && b.Failures > longest.Failures {
			longest = b
		}
	}
	return longest
}
