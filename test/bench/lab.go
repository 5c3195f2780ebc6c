package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"

	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/stage"
)

// lab is what one measurement works with, and where it leaves its figures.
type lab struct {
	measurement string
	epilogPath  string
	scale       float64
	// dir is for files that last as long as the measurement.
	dir  string
	rows []row
}

func (l *lab) take(ctx context.Context, m measurement) (err error) {
	if l.dir, err = os.MkdirTemp("", "epilog-bench-"); err != nil {
		return err
	}
	return errors.Join(m.take(ctx, l), os.RemoveAll(l.dir))
}

// scaled applies -scale to a count.
func (l *lab) scaled(count int) int {
	return max(1, int(math.Round(float64(count)*l.scale)))
}

func (l *lab) progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", l.measurement, fmt.Sprintf(format, args...))
}

func (l *lab) record(what string, f figure, t target) {
	l.rows = append(l.rows, row{measurement: l.measurement, what: what, figure: f, target: t})
}

// site is a control plane with a namespace to fill.
type site struct {
	*controlplane.Cluster
	*stage.Stage
}

// onFreshCluster gives work a control plane that nothing else has used.
func (l *lab) onFreshCluster(ctx context.Context, work func(site) error) (err error) {
	l.progress("starting a control plane")
	cluster, err := controlplane.Start(ctx, controlplane.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	s, err := stage.New(ctx, cluster.Client, "bench")
	if err != nil {
		return err
	}
	return work(site{cluster, s})
}

// command prepares a program that inherits no variables: no EPILOG_ setting, and no GOGC.
func (l *lab) command(ctx context.Context, kubeconfig, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + l.dir}
	return cmd
}

func (l *lab) epilog(ctx context.Context, kubeconfig string, args ...string) *exec.Cmd {
	return l.command(ctx, kubeconfig, l.epilogPath, args...)
}
