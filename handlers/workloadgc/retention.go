package workloadgc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
)

// retention is how long one Workload is kept, and where that is set.
type retention struct {
	period time.Duration
	source string // "" for the default
	rule   int    // -1 unless it is a rule's
	// fixed is set if a Namespace cannot shorten it: it is the Workload's own, or a rule's "forever".
	fixed bool
}

// expiry returns the zero time for a Workload that never expires.
func (r retention) expiry(w *object.Workload) time.Time {
	finish, _ := w.Finish()
	if r.period == policy.Forever || finish.Since.IsZero() {
		return time.Time{}
	}
	return finish.Since.Add(r.period)
}

func (r retention) over(w *object.Workload, now time.Time) bool {
	expiry := r.expiry(w)
	return !expiry.IsZero() && !now.Before(expiry)
}

// retentionOf returns the retention without the Namespace's override. An error means that the Workload's own override is invalid.
func (c collector) retentionOf(w *object.Workload, outcome policy.Outcome) (retention, error) {
	r := retention{period: *cmp.Or(c.policy.Retention, new(policy.Forever)), rule: c.policy.RuleFor(w, outcome)}
	if r.rule >= 0 {
		rule := c.policy.Rules[r.rule]
		r.period, r.source, r.fixed = rule.KeepFor, " by the rule "+rule.Name, rule.KeepFor == policy.Forever
	}
	period, set, err := policy.Override(&w.Head)
	if set && !r.fixed {
		r = retention{period: period, source: " by its " + policy.RetentionKey, rule: -1, fixed: true}
	}
	return r, err
}

// within returns the retention that holds in a Namespace. An error means that its override is invalid.
func (r retention) within(namespace *object.Head) (retention, error) {
	period, set, err := policy.Override(namespace)
	if !set || r.fixed && period != policy.Forever {
		return r, err
	}
	return retention{period: period, source: " by its namespace's " + policy.RetentionKey, rule: -1}, err
}

// expired returns why the Workload may go. If it may not, it adds any note or timer to the plan.
// A Workload that does not say how it ended stays for as long as either ending would keep it.
func (c collector) expired(ctx context.Context, reader handler.Reader, w *object.Workload, now time.Time, p *handler.Plan) (handler.Why, bool) {
	var longest retention
	for _, outcome := range policy.PossibleOutcomes(w) {
		r, over := c.expiredAs(ctx, reader, w, outcome, now, p)
		if !over {
			return handler.Why{}, false
		}
		if r.period >= longest.period {
			longest = r
		}
	}
	finish, _ := w.Finish()
	return handler.Because("RetentionExpired", "it finished %s ago, and the retention is %s%s",
		policy.FormatAge(now.Sub(finish.Since)), policy.FormatDuration(longest.period), longest.source), true
}

func (c collector) expiredAs(ctx context.Context, reader handler.Reader, w *object.Workload, outcome policy.Outcome, now time.Time, p *handler.Plan) (retention, bool) {
	r, invalid := c.retentionOf(w, outcome)
	var unread error
	// The Namespace may keep a Workload that is due, or shorten the wait of one that is not.
	if invalid == nil && (r.over(w, now) || !r.fixed) {
		namespace, err := handler.Metadata(ctx, reader, object.NamespaceRef(w.Namespace))
		if fault.CauseOf(err).Failure() {
			unread = fmt.Errorf("cannot tell whether the namespace sets a retention: %w", err)
		} else if namespace != nil {
			r, invalid = r.within(namespace)
		}
	}

	switch {
	case invalid != nil:
		p.Doubt(w, handler.Because("InvalidRetention", "it is kept, because of %v", invalid))
	case !r.over(w, now):
		p.Recheck(r.expiry(w))
	case unread != nil:
		p.Unread(w, unread)
	default:
		return r, r.rule < 0 || c.beyondKeepLast(ctx, reader, w, r.rule, p)
	}
	return r, false
}

// beyondKeepLast reports whether enough others finished later to fill the rule's last N.
func (c collector) beyondKeepLast(ctx context.Context, reader handler.Reader, w *object.Workload, rule int, p *handler.Plan) bool {
	keep := c.policy.Rules[rule].KeepLast
	if keep == 0 || !takesPlace(w, c.policy.Rules[rule]) {
		return true
	}
	latest, err := reader.Find(ctx, handler.Query{Index: c.latest, Namespace: w.Namespace, Key: c.seriesOf(w, rule), Freshness: handler.Stale})
	if err != nil {
		p.Unread(w, err)
		return false
	}
	if len(latest) >= keep && rank(latest[keep-1], summarize(w, keep)) < 0 {
		return true
	}
	p.Wait(w, handler.Because("KeepLast", "the rule %s keeps the last %d", c.policy.Rules[rule].Name, keep))
	return false
}

// latestIndex holds only the last N of each series, so its size does not depend on how many there are.
// An answer that is a little old lacks the newest, and so can only keep a Workload for longer.
func (c collector) latestIndex() *handler.Index {
	return &handler.Index{
		Kind: object.WorkloadKind,
		Key: func(obj object.Object) string {
			w := obj.(*object.Workload)
			if rule, ranked := c.rankedBy(w); ranked {
				return c.seriesOf(w, rule)
			}
			return ""
		},
		Reduce: func(series []object.Object) []object.Object {
			for i, obj := range series {
				if w, whole := obj.(*object.Workload); whole {
					rule, _ := c.rankedBy(w)
					series[i] = summarize(w, c.policy.Rules[rule].KeepLast)
				}
			}
			slices.SortFunc(series, rank)
			return slices.Clone(series[:min(len(series), series[0].(*rankEntry).keep)])
		},
	}
}

// rankedBy returns the rule among whose last N the Workload counts. It must not use up a place
// if it may go for other reasons, or if it may be another rule's.
func (c collector) rankedBy(w *object.Workload) (rule int, ranked bool) {
	if !w.Finished() || w.Deleting() {
		return -1, false
	}
	for i, outcome := range policy.PossibleOutcomes(w) {
		r, _ := c.retentionOf(w, outcome)
		if r.rule < 0 || i > 0 && r.rule != rule {
			return -1, false
		}
		rule = r.rule
	}
	return rule, c.policy.Rules[rule].KeepLast > 0 && takesPlace(w, c.policy.Rules[rule])
}

// takesPlace leaves out a job's variants and replaced slices, so that one job cannot fill a rule's last N.
func takesPlace(w *object.Workload, rule policy.Rule) bool {
	return !kueue.Variant(w) && (!kueue.Replaced(w) || slices.Contains(rule.Outcomes, policy.Replaced))
}

func (c collector) seriesOf(w *object.Workload, rule int) string {
	return strconv.Itoa(rule) + "/" + c.policy.Rules[rule].Series(w)
}

// rankEntry is all that ranking needs of a Workload.
type rankEntry struct {
	object.Head
	finished time.Time
	keep     int
}

func (f *rankEntry) Copy() object.Object { return new(*f) }

func summarize(w *object.Workload, keep int) *rankEntry {
	finish, _ := w.Finish()
	return &rankEntry{Head: object.Head{Meta: object.Meta{Name: w.Name, Created: w.Created}}, finished: finish.Since, keep: keep}
}

// rank puts the latest first. Times are in whole seconds, so names settle ties the same way for everyone.
func rank(a, b object.Object) int {
	first, second := a.(*rankEntry), b.(*rankEntry)
	return cmp.Or(second.finished.Compare(first.finished), second.Created.Compare(first.Created), cmp.Compare(second.Name, first.Name))
}
