// Command orphanworkload is the orphanworkload handler as a Knative function.
package main

import (
	"github.com/epilog-k8s/epilog/functions/internal/service"
	"github.com/epilog-k8s/epilog/handlers/orphanworkload"
)

func main() { service.Main(orphanworkload.New) }
