// Command orphanpod is the orphanpod handler as a Knative function.
package main

import (
	"github.com/epilog-k8s/epilog/functions/internal/service"
	"github.com/epilog-k8s/epilog/handlers/orphanpod"
)

func main() { service.Main(orphanpod.New) }
