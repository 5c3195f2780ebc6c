package workloadgc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/shared/view"
)

// retention is how long one Workload is kept, and who says so.
type retention struct {
	period time.Duration
	source string // "" for the default
	rule   int    // -1 unless it is a rule's
	own    bool   // the Workload's own, which nothing overrides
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

// retentionOf is what can be told without reading the Namespace. An error is about an override's value.
func (c collector) retentionOf(w *object.Workload) (retention, error) {
	if period, set, err := policy.Override(&w.Head); set {
		return retention{period: period, source: " by its " + policy.RetentionKey, rule: -1, own: true}, err
	}
	if i := c.policy.RuleFor(w); i >= 0 {
		return retention{period: c.policy.Rules[i].KeepFor, source: " by the rule " + c.policy.Rules[i].Name, rule: i}, nil
	}
	return retention{period: *cmp.Or(c.policy.Retention, new(policy.Forever)), rule: -1}, nil
}

// expired returns why the Workload may go. If it may not, it notes in the plan whatever is worth saying.
func (c collector) expired(ctx context.Context, v view.View, w *object.Workload, now time.Time, p *plan.Plan) (plan.Why, bool) {
	r, invalid := c.retentionOf(w)
	var unread error
	if !r.own && (r.over(w, now) || !view.Lately(ctx, v, plainNamespaces, w.Namespace, w.Namespace)) {
		namespace, err := v.Get(ctx, object.NamespaceRef(w.Namespace))
		if fault.CauseOf(err).Failure() {
			unread = fmt.Errorf("cannot tell whether the namespace sets a retention: %w", err)
		} else if err == nil {
			if period, set, err := policy.Override(namespace.Header()); set {
				r, invalid = retention{period: period, source: " by its namespace's " + policy.RetentionKey, rule: -1}, err
			}
		}
	}

	switch {
	case invalid != nil:
		p.Doubt(w, plan.Because("InvalidRetention", "it is kept, because of %v", invalid))
	case !r.over(w, now):
		p.RecheckAt = r.expiry(w)
	case unread != nil:
		p.Unread(w, unread)
	case r.rule < 0 || c.outranked(ctx, v, w, r.rule, p):
		finish, _ := w.Finish()
		return plan.Because("RetentionExpired", "it finished %s ago, and the retention is %s%s",
			policy.FormatAge(now.Sub(finish.Since)), policy.FormatDuration(r.period), r.source), true
	}
	return plan.Why{}, false
}

// plainNamespaces are those that set no retention. It spares a sweep a read of each, for Workloads that it then keeps.
var plainNamespaces = &view.Index{
	Kind: object.NamespaceKind, Steady: true, Global: true, OnlyInBulk: true, Selectors: view.Everything, Reduce: view.Merely,
	Key: func(namespace object.Object) string {
		if _, set, _ := policy.Override(namespace.Header()); set {
			return ""
		}
		return namespace.Header().Name
	},
}

// outranked reports whether enough others finished later to fill the rule's last N.
func (c collector) outranked(ctx context.Context, v view.View, w *object.Workload, rule int, p *plan.Plan) bool {
	keep := c.policy.Rules[rule].KeepLast
	if keep == 0 {
		return true
	}
	latest, err := v.Find(ctx, c.latest, w.Namespace, c.seriesOf(w))
	if err != nil {
		p.Unread(w, err)
		return false
	}
	if len(latest) >= keep && rank(latest[keep-1], summarize(w, keep)) < 0 {
		return true
	}
	p.Wait(w, plan.Because("KeepLast", "the rule %s keeps the last %d", c.policy.Rules[rule].Name, keep))
	return false
}

// latestIndex holds only the last N of each series, so its size does not depend on how many there are.
// An answer that is a little old lacks the newest, and so can only keep a Workload for longer.
func (c collector) latestIndex() *view.Index {
	return &view.Index{
		Kind: object.WorkloadKind, Steady: true, Selectors: view.Everything,
		Key: func(obj object.Object) string { return c.seriesOf(obj.(*object.Workload)) },
		Reduce: func(series []object.Object) []object.Object {
			for i, obj := range series {
				if w, whole := obj.(*object.Workload); whole {
					series[i] = summarize(w, c.policy.Rules[c.policy.RuleFor(w)].KeepLast)
				}
			}
			slices.SortFunc(series, rank)
			return slices.Clone(series[:min(len(series), series[0].(*finisher).keep)])
		},
	}
}

// seriesOf leaves out the Workloads that may go for other reasons, which must not use up a place.
func (c collector) seriesOf(w *object.Workload) string {
	r, _ := c.retentionOf(w)
	if !w.Finished() || w.Deleting() || r.rule < 0 || c.policy.Rules[r.rule].KeepLast == 0 {
		return ""
	}
	return strconv.Itoa(r.rule) + "/" + c.policy.Rules[r.rule].Series(w)
}

// finisher is all that ranking needs of a Workload.
type finisher struct {
	object.Head
	finished time.Time
	keep     int
}

func (f *finisher) Copy() object.Object { return new(*f) }

func summarize(w *object.Workload, keep int) *finisher {
	finish, _ := w.Finish()
	return &finisher{Head: object.Head{Meta: object.Meta{Name: w.Name, Created: w.Created}}, finished: finish.Since, keep: keep}
}

// rank puts the latest first. Times are in whole seconds, so names settle ties the same way for everyone.
func rank(a, b object.Object) int {
	first, second := a.(*finisher), b.(*finisher)
	return cmp.Or(second.finished.Compare(first.finished), second.Created.Compare(first.Created), cmp.Compare(second.Name, first.Name))
}
