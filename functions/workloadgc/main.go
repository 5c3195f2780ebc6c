// Command workloadgc is the workloadgc handler as a Knative function.
package main

import (
	"github.com/epilog-k8s/epilog/functions/internal/storage"
	"github.com/epilog-k8s/epilog/functions/runtime"
	"github.com/epilog-k8s/epilog/handlers/workloadgc"
)

func main() { runtime.Main(workloadgc.New, &storage.Options{}) }
