// Command slicereplacer is the slicereplacer handler as a Knative function.
package main

import (
	"github.com/epilog-k8s/epilog/functions/internal/service"
	"github.com/epilog-k8s/epilog/handlers/slicereplacer"
)

func main() { service.Main(slicereplacer.New) }
