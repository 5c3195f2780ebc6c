// Command podfinalizer is the podfinalizer handler as a Knative function.
package main

import (
	"github.com/epilog-k8s/epilog/functions/runtime"
	"github.com/epilog-k8s/epilog/handlers/podfinalizer"
)

func main() { runtime.Main(podfinalizer.New) }
