package brakes

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/state"
)

const (
	// BudgetObject is the ConfigMap in which all handlers and replicas count their changes.
	BudgetObject = "epilog-budget"
	ledgerKey    = "ledger"
	ledgerFormat = 1

	timeout = 10 * time.Second
)

// Budget is a writer.Brake that allows PerHour changes in any hour. A change is
// counted in the cluster before it is made, so a crash can waste one but never add one.
type Budget struct {
	Shelf   state.Shelf
	PerHour int
	Now     func() time.Time

	mu sync.Mutex
	// spentAt is when the budget was last found empty. For a moment that spares asking again.
	spentAt time.Time
}

type ledger struct {
	Format  int      `json:"format"`
	Minutes []minute `json:"minutes"`
}

type minute struct {
	Start   time.Time `json:"start"`
	Changes int       `json:"changes"`
}

// read drops the minutes that ended an hour ago. Unlike a sweep's state, a ledger that is damaged is not replaced.
func (b *Budget) read(stored *corev1.ConfigMap) (l ledger, left int, err error) {
	l.Format = ledgerFormat
	if text := stored.Data[ledgerKey]; text != "" && (json.Unmarshal([]byte(text), &l) != nil || l.Format != ledgerFormat) {
		return l, 0, fault.New(fault.Invalid, "ConfigMap %s is damaged or of a later format; remove its data to start afresh", BudgetObject)
	}
	l.Minutes = slices.DeleteFunc(l.Minutes, func(m minute) bool { return b.Now().Sub(m.Start) >= time.Hour+time.Minute || m.Changes <= 0 })
	left = b.PerHour
	for _, m := range l.Minutes {
		left -= m.Changes
	}
	return l, max(left, 0), nil
}

// Left returns how many more changes may be made now.
func (b *Budget) Left(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stored, err := b.Shelf.Read(ctx, BudgetObject)
	if err != nil {
		return 0, err
	}
	_, left, err := b.read(stored)
	return left, err
}

// Admit implements writer.Brake.
func (b *Budget) Admit(ctx context.Context, change plan.Change) *plan.Finding {
	if change.RunsJob() {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.spentAt) >= believedFor {
		taken, err := b.update(ctx, func(l *ledger, left int) bool {
			now := b.Now().UTC().Truncate(time.Minute)
			if n := len(l.Minutes); n == 0 || l.Minutes[n-1].Start.Before(now) {
				l.Minutes = append(l.Minutes, minute{Start: now})
			}
			l.Minutes[len(l.Minutes)-1].Changes++
			return left > 0
		})
		switch {
		case err != nil:
			return new(change.Unknown("or write the budget", err))
		case taken:
			return nil
		}
		b.spentAt = time.Now()
	}
	return new(change.Waiting(plan.Because("BudgetSpent", "it is due, but %d changes have been made in the last hour", b.PerHour)))
}

// Refund implements writer.Brake. If it fails, the budget is merely smaller for an hour.
func (b *Budget) Refund(ctx context.Context, change plan.Change) {
	if change.RunsJob() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spentAt = time.Time{}
	_, _ = b.update(ctx, func(l *ledger, _ int) bool {
		if len(l.Minutes) > 0 {
			l.Minutes[len(l.Minutes)-1].Changes--
		}
		return len(l.Minutes) > 0
	})
}

func (b *Budget) update(ctx context.Context, change func(l *ledger, left int) (keep bool)) (kept bool, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	err = b.Shelf.Update(ctx, BudgetObject, true, func(stored *corev1.ConfigMap) (bool, error) {
		l, left, err := b.read(stored)
		if kept = err == nil && change(&l, left); !kept {
			return false, err
		}
		text, err := json.Marshal(l)
		stored.Data[ledgerKey] = string(text)
		return true, err
	})
	return kept, err
}
