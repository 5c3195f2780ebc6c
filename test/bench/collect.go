package main

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/epilog-k8s/epilog/shared/report"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// backlog is one kind of expired Workload, and the requests that each may cost.
type backlog struct {
	what     string
	build    func(int) *fixture.WorkloadBuilder
	requests target
}

// measureCollect times `sweep --apply` over expired Workloads, from its start to its exit.
func measureCollect(ctx context.Context, l *lab) error {
	for _, b := range []backlog{
		{"with the finalizer", finishedWorkload, atMost(2.1)},
		{"without it", func(i int) *fixture.WorkloadBuilder { return finishedWorkload(i).Released() }, atMost(1.1)},
	} {
		if err := l.onFreshCluster(ctx, func(s site) error { return b.collect(ctx, l, s) }); err != nil {
			return err
		}
	}
	return nil
}

func (b backlog) collect(ctx context.Context, l *lab, s site) error {
	n := l.scaled(2_000)
	workloads, err := l.stageWorkloads(ctx, s, 0, n, b.build)
	if err != nil {
		return err
	}
	before, err := s.objectRequests(ctx)
	if err != nil {
		return err
	}
	cost, err := l.sweep(ctx, s, report.Tally{Applied: n}, "-A", expiring, "--apply")
	if err != nil {
		return err
	}
	after, err := s.objectRequests(ctx)
	if err != nil {
		return err
	}

	var left kueueapi.WorkloadList
	if err := s.Cluster.Client.List(ctx, &left, client.Limit(1)); err != nil {
		return err
	}
	if len(left.Items) > 0 {
		return errors.New("epilog reported every Workload as collected, but some remain")
	}
	what := "sweep --apply, " + workloads + ", " + b.what
	l.record(what+": rate", figure{float64(n) / cost.wall.Seconds(), perSecond}, noTarget)
	l.record(what+": requests", figure{float64(after-before) / float64(n), each}, b.requests)
	return nil
}
