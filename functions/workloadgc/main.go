// Command workloadgc is the workloadgc handler as a Knative function.
package main

import (
	"github.com/epilog-k8s/epilog/functions/internal/service"
	"github.com/epilog-k8s/epilog/functions/internal/storage"
	"github.com/epilog-k8s/epilog/handlers/workloadgc"
)

func main() { service.Main(workloadgc.New, &storage.Options{}) }
