package node

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const retryInterval = time.Second

// persist repeats a write until it succeeds, or its object has gone or been replaced.
func (n *node) persist(ctx context.Context, what string, write func() error) {
	n.retry(ctx, what, func() error {
		err := write()
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			return nil
		}
		return err
	})
}

// retry repeats an attempt until it succeeds or ctx ends, and reports whether it succeeded.
func (n *node) retry(ctx context.Context, what string, attempt func() error) bool {
	for ctx.Err() == nil {
		err := attempt()
		if err == nil {
			return true
		}
		n.Log.Warn("will try again", "to", what, "error", err)
		sleep(ctx, retryInterval)
	}
	return false
}

// sleep reports whether the whole time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func seconds(count int64) time.Duration { return time.Duration(count) * time.Second }
