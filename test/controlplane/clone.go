package controlplane

import (
	"context"
	"fmt"
	"iter"

	"golang.org/x/sync/errgroup"
)

// These stay under etcd's limits on one transaction.
const (
	maxPuts     = 128
	maxPutBytes = 1 << 20
)

// Where etcd keeps each kind. A namespace and a name follow.
const (
	StoredNamespaces = "/registry/namespaces/"
	StoredPods       = "/registry/pods/"
	StoredJobs       = "/registry/jobs/"
	StoredWorkloads  = "/registry/kueue.x-k8s.io/workloads/"
)

// Stored is an object as etcd holds it. Copying one there is a hundred times faster than creating it,
// and the API server cannot tell the difference.
type Stored struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

type keyRange struct {
	From      []byte `json:"key"`
	To        []byte `json:"range_end"`
	CountOnly bool   `json:"count_only,omitempty"`
	Previous  bool   `json:"prev_kv,omitempty"`
}

func under(prefix string) keyRange {
	return keyRange{From: []byte(prefix), To: []byte(prefix + "\xff")}
}

// TakeStored removes the objects whose keys begin with the prefix, finalizers or not, and returns them.
func (c *Cluster) TakeStored(ctx context.Context, prefix string) ([]Stored, error) {
	keys := under(prefix)
	keys.Previous = true
	answer, err := c.askEtcd(ctx, "deleterange", keys)
	return answer.Removed, err
}

// CountStored counts the objects whose keys begin with the prefix, at no cost to the API server.
func (c *Cluster) CountStored(ctx context.Context, prefix string) (int, error) {
	keys := under(prefix)
	keys.CountOnly = true
	answer, err := c.askEtcd(ctx, "range", keys)
	return answer.Count, err
}

// PutStored writes objects past the API server, which learns of them a moment later.
func (c *Cluster) PutStored(ctx context.Context, objects iter.Seq[Stored]) error {
	type put struct {
		Object Stored `json:"request_put"`
	}
	type transaction struct {
		Puts []put `json:"success"`
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	commit := func(full transaction) {
		group.Go(func() error {
			_, err := c.askEtcd(ctx, "txn", full)
			return err
		})
	}
	next, size := transaction{}, 0
	for obj := range objects {
		if ctx.Err() != nil {
			break
		}
		next.Puts, size = append(next.Puts, put{obj}), size+len(obj.Value)
		if len(next.Puts) == maxPuts || size >= maxPutBytes {
			commit(next)
			next, size = transaction{}, 0
		}
	}
	commit(next)
	if err := group.Wait(); err != nil {
		return fmt.Errorf("copy objects: %w", err)
	}
	return nil
}
