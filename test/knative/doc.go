// Package knative tests the chart under real Knative Serving and Eventing, beside real Kueue.
// The tests have the build tag knative, because they need the cluster that cluster.sh runs:
//
//	make test-knative
//
// The command in cluster starts that cluster, node runs its pods, and client drives it.
package knative
