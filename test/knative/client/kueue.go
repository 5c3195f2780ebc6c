package client

import (
	"context"
	"errors"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/fixture"
)

const (
	kueueNamespace = "kueue-system"
	scaleKueue     = "kubectl scale -n " + kueueNamespace + " deployment/kueue-controller-manager --replicas="
)

func kueueLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: kueueNamespace, Name: "kueue"}}
}

// StopKueue ends Kueue's pod. Its webhooks stay registered, and so refuse everything.
func (c Cluster) StopKueue(ctx context.Context) error {
	if _, err := Shell(ctx, scaleKueue+"0"); err != nil {
		return err
	}
	return Await(ctx, "Kueue has stopped", func() error {
		pods, err := c.Clientset.CoreV1().Pods(kueueNamespace).List(ctx, metav1.ListOptions{})
		if err == nil && len(pods.Items) > 0 {
			return errors.New("it still has a pod")
		}
		return err
	})
}

// StallKueue leaves Kueue without a leader. Its webhooks answer, but it mends nothing, as when it is far behind.
func (c Cluster) StallKueue(ctx context.Context) error {
	if err := c.StopKueue(ctx); err != nil {
		return err
	}
	lease := kueueLease()
	lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("nobody"), LeaseDurationSeconds: new(int32(24 * 60 * 60))}
	if err := errors.Join(c.freeLease(ctx), c.Client.Create(ctx, lease)); err != nil {
		return err
	}
	return c.startKueue(ctx)
}

// ResumeKueue undoes StopKueue and StallKueue.
func (c Cluster) ResumeKueue(ctx context.Context) error {
	if err := c.freeLease(ctx); err != nil {
		return err
	}
	return c.startKueue(ctx)
}

func (c Cluster) freeLease(ctx context.Context) error {
	return kube.IgnoreNotFound(c.Client.Delete(ctx, kueueLease()))
}

func (c Cluster) startKueue(ctx context.Context) error {
	if _, err := Shell(ctx, scaleKueue+"1"); err != nil {
		return err
	}
	return Await(ctx, "Kueue's webhooks answer", func() error {
		probe := fixture.PlainPod("probe").In(metav1.NamespaceDefault).Version("").API()
		return c.Client.Create(ctx, probe, kube.DryRunAll)
	})
}
