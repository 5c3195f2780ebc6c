// Command orphanworkload is the orphanworkload handler as a Knative function.
package main

import (
	"github.com/epilog-k8s/epilog/functions/runtime"
	"github.com/epilog-k8s/epilog/handlers/orphanworkload"
)

func main() { runtime.Main(orphanworkload.New) }
