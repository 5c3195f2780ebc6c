// Command recorder is the Knative function that stores CloudEvents, as a dead-letter sink or a subscriber.
package main

import (
	"os"

	"knative.dev/pkg/signals"

	"github.com/epilog-k8s/epilog/functions/internal/service"
	"github.com/epilog-k8s/epilog/functions/internal/storage"
)

func main() {
	service.Exit(storage.RecorderName, storage.Recorder(signals.NewContext(), os.Args[1:]))
}
