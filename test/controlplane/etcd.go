package controlplane

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// etcdQuota leaves room for benchmarks, which outgrow the default of 2 GiB.
const etcdQuota int64 = 8 << 30

func (c *Cluster) startEtcd(ctx context.Context) error {
	port, err := freePort()
	if err != nil {
		return err
	}
	c.etcdURL = "http://" + address(port)

	_, err = c.run(ctx, "etcd", []string{
		"--data-dir=" + c.path("etcd"),
		"--listen-client-urls=" + c.etcdURL,
		"--advertise-client-urls=" + c.etcdURL,
		"--listen-peer-urls=http://" + address(0),
		"--quota-backend-bytes=" + strconv.FormatInt(etcdQuota, 10),
		"--unsafe-no-fsync",
	}, c.answers(c.etcdURL+"/health"))
	return err
}

// ForgetHistory expires every list token and watch position. It compacts etcd,
// and restarts the API server, which remembers old revisions too.
func (c *Cluster) ForgetHistory(ctx context.Context) error {
	marker := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "compacted-"}}
	if err := c.Client.Create(ctx, marker); err != nil {
		return fmt.Errorf("make a new revision: %w", err)
	}
	compaction := strings.NewReader(`{"revision":` + marker.ResourceVersion + `}`)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.etcdURL+"/v3/kv/compaction", compaction)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("compact etcd: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("compact etcd: %s", response.Status)
	}
	return c.RestartAPIServer(ctx)
}
