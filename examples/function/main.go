// Command logkeeper is an example of a function of your own. docs/writing-a-function.md walks through it.
package main

import "github.com/epilog-k8s/epilog/functions/runtime"

func main() { runtime.Main(newLogKeeper) }
