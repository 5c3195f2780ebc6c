package main

import (
	"context"
)

// measureHuge previews the collection of ever more Workloads.
func measureHuge(ctx context.Context, l *lab) error {
	return l.onFreshCluster(ctx, func(s site) error {
		m, err := s.newTemplate(ctx, finishedWorkload(serial, smallSpec))
		if err != nil {
			return err
		}
		// With managedFields, the API server's cache of 200,000 takes some 17 GiB, and it does little but collect garbage.
		if m, err = m.withoutManagedFields(); err != nil {
			return err
		}
		staged := 0
		for _, n := range []int{l.scaled(20_000), l.scaled(60_000), l.scaled(200_000)} {
			l.progress("making %d Workloads", n)
			if err := m.clone(ctx, staged, n, l.scaled(1_000)); err != nil {
				return err
			}
			if err := previewBesideListing(ctx, l, s, n, sprintf("%d expired Workloads of %s: ", n, m.size)); err != nil {
				return err
			}
			staged = n
		}
		return nil
	})
}

// previewBesideListing tells epilog's share of the time from the API server's.
func previewBesideListing(ctx context.Context, l *lab, s site, n int, what string) error {
	plain, err := s.loadOf(ctx, func() error { return listPlainly(ctx, s) })
	if err == nil {
		err = s.rest(ctx)
	}
	if err != nil {
		return err
	}
	var own cost
	server, err := s.loadOf(ctx, func() (err error) {
		own, err = l.sweep(ctx, s, tally{planned: n}, "-A", expiring)
		return err
	})
	if err != nil {
		return err
	}
	l.record(what+"a plain listing: wall time", figure{plain.wall.Seconds(), seconds}, noTarget)
	l.record(what+"a plain listing: API server CPU", figure{plain.cpu.Seconds(), seconds}, noTarget)
	l.record(what+"sweep -A: wall time", figure{own.wall.Seconds(), seconds}, noTarget)
	l.record(what+"sweep -A: API server CPU", figure{server.cpu.Seconds(), seconds}, noTarget)
	l.record(what+"sweep -A: its own CPU", figure{own.cpu.Seconds(), seconds}, noTarget)
	l.record(what+"sweep -A: requests", figure{float64(server.requests), count}, noTarget)
	l.record(what+"sweep -A: peak RSS", figure{own.peakMiB, mebibytes}, under(60))
	return nil
}
