package main

import (
	"context"
	"os"

	"github.com/epilog-k8s/epilog/shared/report"
)

// measureHuge previews the collection of ever more Workloads.
func measureHuge(ctx context.Context, l *lab) error {
	// The API server inherits this, and epilog does not. Without it, its cache of 200,000 Workloads outgrows 23 GiB.
	if err := os.Setenv("GOMEMLIMIT", "18GiB"); err != nil {
		return err
	}
	defer os.Unsetenv("GOMEMLIMIT")
	return l.onFreshCluster(ctx, func(s site) error {
		m, err := s.newMould(ctx, finishedWorkload(serial, smallSpec))
		staged := 0
		for _, n := range []int{l.scaled(20_000), l.scaled(60_000), l.scaled(200_000)} {
			if err == nil {
				l.progress("making %d Workloads", n)
				err = m.cast(ctx, staged, n, l.scaled(1_000))
			}
			if err != nil {
				return err
			}
			cost, err := l.sweep(ctx, s, report.Tally{Planned: n}, "-A", expiring)
			if err != nil {
				return err
			}
			what := sprintf("sweep -A, %d expired Workloads of %s", n, m.size)
			l.record(what+": wall time", figure{cost.wall.Seconds(), seconds}, noTarget)
			l.record(what+": rate", figure{float64(n) / cost.wall.Seconds(), perSecond}, noTarget)
			l.record(what+": peak RSS", figure{cost.peakMiB, mebibytes}, under(60))
			staged = n
		}
		return nil
	})
}
