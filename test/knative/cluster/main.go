// Cluster is the first process in the namespaces that test/knative/cluster.sh makes. It starts
// a control plane, a registry, the stand-in node, Kueue and Knative, and then runs a command.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/epilog-k8s/epilog/test/knative/client"
)

func main() {
	keep := flag.Bool("keep", false, "Leave the cluster up after the command, until Ctrl-C")
	flag.Parse()
	if os.Getpid() != 1 || flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: test/knative/cluster.sh run [-keep] COMMAND...")
		os.Exit(2)
	}

	// Nothing needs stopping: when this process ends, the kernel ends all others in its namespace.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, flag.Args())
	if err != nil {
		fmt.Fprintf(os.Stderr, "cluster: %v\nThe logs are in %s.\n", err, client.LogDir())
	}
	if *keep {
		fmt.Fprintln(os.Stderr, "\nThe cluster stays up until you press Ctrl-C. For a shell beside it: test/knative/cluster.sh enter")
		<-ctx.Done()
	}
	if err != nil {
		os.Exit(1)
	}
}

func run(ctx context.Context, command []string) error {
	fmt.Fprintln(os.Stderr, "Starting Kubernetes, Kueue, and Knative Serving and Eventing.")
	began := time.Now()
	if err := start(ctx); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "The cluster is ready after %s.\n", time.Since(began).Round(time.Second))

	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", command[0], err)
	}
	return nil
}
