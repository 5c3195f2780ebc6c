package controlplane

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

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
	if _, err := c.askEtcd(ctx, "compaction", map[string]string{"revision": marker.ResourceVersion}); err != nil {
		return err
	}
	return c.RestartAPIServer(ctx)
}

type etcdAnswer struct {
	Count   int      `json:"count,string"`
	Removed []Stored `json:"prev_kvs"`
}

// askEtcd calls a method of etcd's key-value API through its JSON gateway.
func (c *Cluster) askEtcd(ctx context.Context, method string, question any) (answer etcdAnswer, err error) {
	body, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.etcdURL+"/v3/kv/"+method, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer, fmt.Errorf("etcd's %s: %w", method, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("etcd's %s: %s", method, response.Status)
	}
	return answer, json.NewDecoder(response.Body).Decode(&answer)
}
