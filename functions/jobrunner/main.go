// Command jobrunner is the jobrunner handler as a Knative function.
package main

import (
	"github.com/epilog-k8s/epilog/functions/runtime"
	"github.com/epilog-k8s/epilog/handlers/jobrunner"
)

func main() { runtime.Main(jobrunner.New) }
