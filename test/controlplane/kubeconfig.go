package controlplane

import (
	"context"
	"crypto/rand"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// KubeconfigFor writes a kubeconfig that impersonates a user, who may do only
// what RBAC allows. The empty user is the administrator. The file lasts until the
// cluster stops.
func (c *Cluster) KubeconfigFor(user string, groups ...string) (path string, err error) {
	return c.writeKubeconfig(c.Config.Host, user, groups...)
}

// PodKubeconfig writes a kubeconfig that gives what a pod has: a real token for
// an existing ServiceAccount, and that account's namespace.
func (c *Cluster) PodKubeconfig(ctx context.Context, namespace, serviceAccount string) (path string, err error) {
	issued, err := c.Clientset.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, serviceAccount, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("get a token for %s/%s: %w", namespace, serviceAccount, err)
	}
	return c.saveKubeconfig(c.Config.Host, namespace, &clientcmdapi.AuthInfo{Token: issued.Status.Token})
}

func (c *Cluster) writeKubeconfig(server, user string, groups ...string) (path string, err error) {
	return c.saveKubeconfig(server, "", &clientcmdapi.AuthInfo{Token: c.Config.BearerToken, Impersonate: user, ImpersonateGroups: groups})
}

func (c *Cluster) saveKubeconfig(server, namespace string, user *clientcmdapi.AuthInfo) (path string, err error) {
	const name = "epilog"
	config := clientcmdapi.NewConfig()
	config.Clusters[name] = &clientcmdapi.Cluster{Server: server, CertificateAuthorityData: c.Config.CAData}
	config.AuthInfos[name] = user
	config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name, Namespace: namespace}
	config.CurrentContext = name

	path = c.path("kubeconfig-" + rand.Text())
	if err := clientcmd.WriteToFile(*config, path); err != nil {
		return "", fmt.Errorf("write kubeconfig: %w", err)
	}
	return path, nil
}
