package dispatch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/shared/view"
)

// A round, whose tasks share a view, is worked once it has this many tasks or has been gathered for this long.
const (
	roundSize = 500
	roundTime = 500 * time.Millisecond
)

// sweepOrder puts pods first, because their Workloads wait for them.
func (s *sweep) sweepOrder() []schema.GroupKind {
	kinds := []schema.GroupKind{object.PodKind, object.JobKind, object.WorkloadKind}
	for _, wants := range s.descriptions {
		for _, kind := range wants.Sweeps {
			if !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}

// walkAll goes through each kind and namespace from the sweep's place on, and reports whether it reached the end.
func (s *sweep) walkAll(ctx context.Context) bool {
	from := s.place
	reached := !slices.ContainsFunc(s.sweepOrder(), func(kind schema.GroupKind) bool { return kind.Kind == from.Kind }) ||
		!slices.Contains(s.Writer.Scope.Parts(), from.Namespace)
	for _, kind := range s.sweepOrder() {
		listed := 0
		for _, namespace := range s.Writer.Scope.Parts() {
			start := state.Place{Kind: kind.Kind, Namespace: namespace}
			if kind.Kind == from.Kind && namespace == from.Namespace {
				start, reached = from, true
			}
			if reached && s.sweeps(kind) && !s.walk(ctx, kind, start, &listed) {
				return false
			}
		}
	}
	return true
}

func (s *sweep) sweeps(kind schema.GroupKind) bool {
	for i := range s.diaries {
		if slices.Contains(s.descriptions[i].Sweeps, kind) {
			return true
		}
	}
	return false
}

// walk goes through one listing, and reports whether the sweep can go on to the next.
func (s *sweep) walk(ctx context.Context, kind schema.GroupKind, at state.Place, listed *int) bool {
	var (
		round     []chore
		sets      setsSeen
		gathering = time.Now()
		ahead     pageAhead
	)
	defer ahead.abandon()
	for s.advance(at); !s.stopped(ctx); {
		page, err := s.list(ctx, kind, &at, &ahead)
		if err != nil {
			s.listFailed(kind, err)
			break
		}
		for _, obj := range page.Objects {
			ref := obj.Header().Ref()
			if ref.Key() <= at.After {
				continue // an earlier leg did it
			}
			for _, task := range s.due(obj) {
				if task.subject == ref || sets.first(task) {
					round = append(round, chore{task, obj, at})
				}
			}
			at.After = ref.Key()
		}
		if *listed += len(page.Objects); s.Progress != nil {
			s.Progress(kind, *listed)
		}
		if at.Token = page.Next; at.Token == "" {
			done := s.work(ctx, round)
			s.locked(func() { s.progressed = true })
			return done
		}
		if len(round) == 0 || len(round) >= roundSize || time.Since(gathering) >= roundTime || time.Now().After(s.stopAt) {
			if len(round) > 0 && !s.Serial && time.Now().Before(s.stopAt) {
				ahead.fetch(ctx, s.Source, kind, at)
			}
			if !s.work(ctx, round) {
				return false
			}
			s.locked(func() { s.place, s.progressed = at, true })
			round, gathering = nil, time.Now()
		}
	}
	return s.work(ctx, round) && !s.stopped(ctx)
}

func (s *sweep) list(ctx context.Context, kind schema.GroupKind, at *state.Place, ahead *pageAhead) (view.Page, error) {
	if page, fetched := ahead.take(); fetched {
		return page, nil
	}
	for attempt := 1; ; attempt++ {
		page, err := s.Source.List(ctx, kind, at.Namespace, at.Token)
		switch cause := fault.CauseOf(err); {
		case at.Token != "" && (cause == fault.Expired || cause == fault.Invalid):
			at.Token = "" // at.After still marks the place
		case !pushedBack(cause) || attempt >= maxAttempts || !s.pause(ctx, fault.Of(err)):
			return page, err
		}
	}
}

func (s *sweep) listFailed(kind schema.GroupKind, err error) {
	var outcome Outcome
	if fault.Is(err, fault.NotServed) {
		outcome.NotServed = []schema.GroupKind{kind}
	} else {
		outcome.fail(fmt.Errorf("list %ss: %w", kind.Kind, err))
	}
	s.record(outcome)
	for i, diary := range s.diaries {
		if slices.Contains(s.descriptions[i].Sweeps, kind) {
			diary.listFailed(fault.Of(err))
		}
	}
}

// setsSeen tells a set's first member from the rest. Listings are ordered by namespace, so it holds one at a time.
type setsSeen struct {
	namespace string
	tasks     map[Task]struct{}
}

func (s *setsSeen) first(task Task) bool {
	if s.tasks == nil || s.namespace != task.subject.Namespace {
		*s = setsSeen{namespace: task.subject.Namespace, tasks: map[Task]struct{}{}}
	}
	_, seen := s.tasks[task]
	s.tasks[task] = struct{}{}
	return !seen
}
