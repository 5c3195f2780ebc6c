package controlplane

import (
	"context"
	"strconv"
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
