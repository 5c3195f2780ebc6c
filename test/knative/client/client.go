// Package client drives the cluster that test/knative/cluster.sh runs, for tests and for the demo.
package client

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

const (
	// Dir exists only in the cluster's mount namespace, so nothing here can reach another cluster.
	Dir = "/run/epilog-cluster"
	// Kubeconfig is an administrator's.
	Kubeconfig = Dir + "/kubeconfig"
	// Namespace is where docs/install.md installs epilog.
	Namespace = "epilog"

	pollInterval = 200 * time.Millisecond
	// patience is generous, because some twenty programs may be sharing two cores.
	patience = 4 * time.Minute
)

// LogDir has the log of every container, and outlasts the cluster.
func LogDir() string { return filepath.Join(controlplane.Root(), ".tools", "knative", "logs") }

// Cluster is a connection to the cluster.
type Cluster struct{ *controlplane.Cluster }

// Connect fails outside the cluster's namespaces.
func Connect() (Cluster, error) {
	if _, err := os.Stat(Kubeconfig); err != nil || os.Getenv("KUBECONFIG") != Kubeconfig {
		return Cluster{}, fmt.Errorf("this must run under test/knative/cluster.sh, which sets KUBECONFIG to %s", Kubeconfig)
	}
	plane, err := controlplane.Connect(Kubeconfig)
	return Cluster{plane}, err
}

// Shell runs a script in the root of the checkout, and returns its standard output.
func Shell(ctx context.Context, script string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = controlplane.Root(), &stderr, time.Second
	output, err := cmd.Output()
	if err != nil {
		return string(output), fmt.Errorf("%s: %w: %s%s", script, err, output, &stderr)
	}
	return string(output), nil
}

// Await repeats a check until it returns nil. On giving up, it reports the check's last reason.
func Await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting until %s: %w", what, err)
		case <-time.After(pollInterval):
		}
	}
}

// RolledOut names a Deployment that has not reached its latest spec. An empty namespace means all.
func (c Cluster) RolledOut(ctx context.Context, namespace string) error {
	var deployments appsv1.DeploymentList
	if err := c.Client.List(ctx, &deployments, kube.InNamespace(namespace)); err != nil {
		return err
	}
	for _, d := range deployments.Items {
		want, status := *d.Spec.Replicas, d.Status
		if status.ObservedGeneration != d.Generation || status.Replicas != want || status.UpdatedReplicas != want || status.ReadyReplicas != want {
			return fmt.Errorf("the Deployment %s/%s has %d of %d replicas ready", d.Namespace, d.Name, status.ReadyReplicas, want)
		}
	}
	return nil
}
