package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
)

// cost is what one process took, from its start to its exit.
type cost struct {
	wall, cpu time.Duration
	peakMiB   float64
}

// tally is what the last line of a preview counts.
type tally struct{ planned, waiting int }

func (t tally) String() string {
	var parts []string
	if t.planned > 0 {
		parts = append(parts, fmt.Sprint(t.planned, " planned"))
	}
	if t.waiting > 0 {
		parts = append(parts, fmt.Sprint(t.waiting, " waiting"))
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing to do")
}

// sweep runs `epilog sweep`, which must end with the given tally.
func (l *lab) sweep(ctx context.Context, s site, want tally, args ...string) (cost, error) {
	return l.once(ctx, s, ": "+want.String()+".\n", append([]string{"sweep"}, args...)...)
}

// once runs a command of epilog's, which must print the given text.
func (l *lab) once(ctx context.Context, s site, want string, args ...string) (cost, error) {
	began := time.Now()
	epilog, err := l.start(l.epilog(ctx, s.Kubeconfig, args...))
	if err != nil {
		return cost{}, err
	}
	peak, err := epilog.peakMiB()
	wall, ended := time.Since(began), epilog.cmd.ProcessState
	if err == nil && !strings.Contains(epilog.output(), want) {
		err = epilog.failed(fmt.Errorf("it did not print %q", want))
	}
	return cost{wall: wall, cpu: ended.UserTime() + ended.SystemTime(), peakMiB: peak}, err
}
