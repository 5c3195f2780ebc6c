// Demo shows epilog at work on a throwaway API server, and checks what it shows.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// exitInterrupted is what a shell reports for Ctrl-C.
const exitInterrupted = 130

func main() {
	keep := flag.Bool("keep", false, "Leave the cluster up, with fresh stuck objects, until Ctrl-C")
	knative := flag.Bool("knative", false, "Show the chart at work instead, in the cluster of test/knative/cluster.sh")
	flag.Parse()

	// The handler stays until the end, so that a second Ctrl-C cannot cut the clean-up short.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // Nor can a pager that quits.

	var err error
	if *knative {
		err = runKnative(ctx, newNarrator(os.Stdout))
	} else {
		err = run(ctx, newNarrator(os.Stdout), *keep)
	}
	switch {
	case err == nil:
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "demo: interrupted")
		os.Exit(exitInterrupted)
	default:
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// demo is a cluster, and a shell in which to show it.
type demo struct {
	narrator
	cluster *controlplane.Cluster
	shell   shell
}

func run(ctx context.Context, n narrator, keep bool) (err error) {
	d := &demo{narrator: n, shell: shell{narrator: n}}
	defer func() { err = errors.Join(err, d.cleanUp()) }()

	if err := d.setUp(ctx); err != nil {
		return err
	}
	if err := d.tell(ctx); err != nil {
		return err
	}
	if keep {
		return d.keep(ctx)
	}
	d.say("To try it yourself on a cluster like this one: make demo KEEP=1")
	return nil
}

func (d *demo) setUp(ctx context.Context) error {
	d.say("Building epilog, and starting a throwaway etcd and kube-apiserver with Kueue's CRDs.\n" +
		"Kueue itself is not running, so nothing but epilog will tidy up.")

	var epilog, kubectl string
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		epilog, err = buildEpilog(ctx)
		return err
	})
	group.Go(func() (err error) {
		if kubectl, err = controlplane.Tool(ctx, "kubectl"); err == nil {
			d.cluster, err = controlplane.Start(ctx, controlplane.Options{})
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	d.shell.kubeconfig = d.cluster.Kubeconfig
	d.shell.programs = map[string]string{"epilog": epilog, "kubectl": kubectl}
	return nil
}

// buildEpilog chooses where the go command works, since an interrupted one leaves its files there.
func buildEpilog(ctx context.Context) (path string, err error) {
	scratch, err := os.MkdirTemp("", "epilog-demo-")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.Unsetenv("GOTMPDIR"), os.RemoveAll(scratch)) }()
	if err := os.Setenv("GOTMPDIR", scratch); err != nil {
		return "", err
	}
	return controlplane.Build(ctx, "./functions/epilog")
}

func (d *demo) cleanUp() error {
	if d.cluster == nil {
		return nil
	}
	if err := d.cluster.Stop(); err != nil {
		return err
	}
	d.say("The cluster is stopped and its files are removed.")
	return nil
}
