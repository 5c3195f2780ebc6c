package controlplane

import (
	"crypto/rand"
	"fmt"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// KubeconfigFor writes a kubeconfig that impersonates a user, who may do only
// what RBAC allows. The empty user is the administrator. The file lasts until the
// cluster stops.
func (c *Cluster) KubeconfigFor(user string, groups ...string) (path string, err error) {
	return c.writeKubeconfig(c.Config.Host, user, groups...)
}

func (c *Cluster) writeKubeconfig(server, user string, groups ...string) (path string, err error) {
	const name = "epilog"
	config := clientcmdapi.NewConfig()
	config.Clusters[name] = &clientcmdapi.Cluster{Server: server, CertificateAuthorityData: c.Config.CAData}
	config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: c.Config.BearerToken, Impersonate: user, ImpersonateGroups: groups}
	config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	config.CurrentContext = name

	path = c.path("kubeconfig-" + rand.Text())
	if err := clientcmd.WriteToFile(*config, path); err != nil {
		return "", fmt.Errorf("write kubeconfig: %w", err)
	}
	return path, nil
}
