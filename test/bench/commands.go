package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

const keptLast = 5

// measureCommands previews a sweep of few Workloads and of many, live and from a file, and explains among them.
func measureCommands(ctx context.Context, l *lab) error {
	return withFewAndMany(ctx, l, func(s site, n int, workloads string, _ map[string]float64) error {
		if err := previewEachWay(ctx, l, s, n, workloads); err != nil {
			return err
		}
		return explainEachKind(ctx, l, s, workloads)
	})
}

func previewEachWay(ctx context.Context, l *lab, s site, n int, workloads string) error {
	dump, err := saveObjects(ctx, l, s)
	if err != nil {
		return err
	}
	policy := filepath.Join(l.dir, "policy.yaml")
	if err := os.WriteFile(policy, fmt.Appendf(nil, "rules: [{keepFor: 0s, keepLast: %d}]", keptLast), 0o600); err != nil {
		return err
	}
	for _, way := range []struct {
		what string
		args []string
		want tally
	}{
		{"sweep -A, %s, retained", []string{"-A", retaining}, tally{}},
		{"sweep -A, %s, expired", []string{"-A", expiring}, tally{planned: n}},
		{"sweep -A, %s, all but the last few expired", []string{"-A", "--policy", policy}, tally{planned: max(n-keptLast, 0), waiting: min(n, keptLast)}},
		{"sweep -f, %s, retained", []string{"-f", dump, retaining}, tally{}},
		{"sweep -f, %s, expired", []string{"-f", dump, expiring}, tally{planned: n}},
	} {
		cost, err := l.sweep(ctx, s, way.want, way.args...)
		if err != nil {
			return err
		}
		what := fmt.Sprintf(way.what, workloads)
		l.record(what+": peak RSS", figure{cost.peakMiB, mebibytes}, under(60))
		l.record(what+": wall time", figure{cost.wall.Seconds(), seconds}, noTarget)
	}
	return nil
}

// saveObjects has the real kubectl write them, which indents and drops managedFields.
func saveObjects(ctx context.Context, l *lab, s site) (path string, err error) {
	kubectl, err := controlplane.Tool(ctx, "kubectl")
	if err != nil {
		return "", err
	}
	dump, err := os.Create(filepath.Join(l.dir, "dump.json"))
	if err != nil {
		return "", err
	}
	defer dump.Close()

	get := l.command(ctx, s.Kubeconfig, kubectl, "get", "workloads,jobs,pods", "-A", "-o", "json")
	get.Stdout, get.Stderr = dump, os.Stderr
	if err := get.Run(); err != nil {
		return "", fmt.Errorf("%s: %w", get, err)
	}
	return dump.Name(), nil
}
