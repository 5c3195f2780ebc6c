// Command orphanpod is the orphanpod handler as a Knative function.
package main

import (
	"github.com/epilog-k8s/epilog/functions/runtime"
	"github.com/epilog-k8s/epilog/handlers/orphanpod"
)

func main() { runtime.Main(orphanpod.New) }
