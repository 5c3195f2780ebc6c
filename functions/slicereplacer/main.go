// Command slicereplacer is the slicereplacer handler as a Knative function.
package main

import (
	"github.com/epilog-k8s/epilog/functions/runtime"
	"github.com/epilog-k8s/epilog/handlers/slicereplacer"
)

func main() { runtime.Main(slicereplacer.New) }
