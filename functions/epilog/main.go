// Epilog looks after the end of a batch workload's life on Kubernetes.
package main

import (
	"os"

	"knative.dev/pkg/signals"

	"github.com/epilog-k8s/epilog/functions/internal/command"
)

func main() {
	os.Exit(command.Execute(signals.NewContext(), os.Args[1:], command.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
