// Package controlplane runs a real Kubernetes control plane on loopback, for
// tests, benchmarks and demonstrations. It needs neither containers nor root.
//
// [Start] runs etcd and kube-apiserver. The controller manager and Kueue are
// started separately, by those who need them. No scheduler or kubelet runs:
// [Cluster.Bind] and [Cluster.SetPhase] play their parts.
//
// Programs are installed on first use by test/tools/install.sh. Every method
// returns once its effect is in force. A context bounds only the call that it
// is passed to; programs run until they are stopped. Any number of clusters can
// run at once.
//
// CRDs and webhooks are installed through envtest. The servers are launched
// here, because envtest's launcher cannot be cancelled, hides process IDs, and
// leaves its children running when a test is killed.
package controlplane
