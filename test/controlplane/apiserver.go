package controlplane

import (
	"context"
	"fmt"
	"os"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RestartAPIServer kills the API server, which breaks every watch, and starts
// another with the same address, certificate and etcd.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	return c.WithoutAPIServer(ctx, func() {})
}

// WithoutAPIServer is RestartAPIServer with something to do while none runs.
func (c *Cluster) WithoutAPIServer(ctx context.Context, meanwhile func()) error {
	if err := c.currentAPIServer().Stop(); err != nil {
		return err
	}
	meanwhile()
	return c.startAPIServer(ctx)
}

// APIServerPID returns the process ID of the API server, which a restart changes.
func (c *Cluster) APIServerPID() int {
	return c.currentAPIServer().PID()
}

func (c *Cluster) currentAPIServer() *Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.apiServer
}

func (c *Cluster) startAPIServer(ctx context.Context) error {
	tokenFile := c.path("tokens.csv")
	administrator := c.Config.BearerToken + ",admin,admin,system:masters\n"
	if err := os.WriteFile(tokenFile, []byte(administrator), 0o600); err != nil {
		return fmt.Errorf("write administrator's token: %w", err)
	}

	process, err := c.run(ctx, c.apiServerName, append([]string{
		"--etcd-servers=" + c.etcdURL,
		"--bind-address=" + c.apiServerIP,
		"--secure-port=" + strconv.Itoa(c.apiServerPort),
		"--advertise-address=" + c.apiServerIP,
		"--endpoint-reconciler-type=none", // Endpoints may not hold a loopback address.
		"--cert-dir=" + c.dir,
		"--tls-cert-file=" + c.certificate.certFile,
		"--tls-private-key-file=" + c.certificate.keyFile,
		"--token-auth-file=" + tokenFile,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.certificate.keyFile,
		"--service-account-signing-key-file=" + c.certificate.keyFile,
		"--service-cluster-ip-range=10.0.0.0/16",
	}, c.apiServerFlags...), all(c.answers(c.Config.Host+"/readyz"), c.hasDefaultNamespace))
	if err != nil {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.apiServer = process
	return nil
}

// The API server creates its namespaces in the background, ready or not.
func (c *Cluster) hasDefaultNamespace(ctx context.Context) error {
	_, err := c.Clientset.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
	return err
}
