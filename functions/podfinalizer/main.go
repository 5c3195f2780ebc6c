// Command podfinalizer is the podfinalizer handler as a Knative function.
package main

import (
	"github.com/epilog-k8s/epilog/functions/internal/service"
	"github.com/epilog-k8s/epilog/handlers/podfinalizer"
)

func main() { service.Main(podfinalizer.New) }
