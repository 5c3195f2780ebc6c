package main

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/epilog-k8s/epilog/shared/writer"
	"github.com/epilog-k8s/epilog/test/controlplane"
)

// collector is a contender at deleting expired Workloads. A zero limit lets it finish.
type collector struct {
	name  string
	limit time.Duration
	start starter
}

// starter begins the work. Stopping gives the peak memory, or 0 if no process is left to ask.
type starter func(context.Context, *lab, site) (stop func() (peakMiB float64, err error), err error)

var (
	epilogCollector = collector{"epilog run", 0, startEpilog}
	sweepCollector  = collector{"epilog sweep", 0, startSweep}
	liftedKueue     = collector{"Kueue, limits lifted", 0, startKueue(controlplane.KueueOptions{RetainFinished: new(time.Hour), Unthrottled: true})}
	bareCollector   = collector{"bare client", 0, startBareClient}

	allCollectors = []collector{
		epilogCollector, liftedKueue, bareCollector, sweepCollector,
		{"Kueue as shipped, first 10 s", glimpse, startKueue(controlplane.KueueOptions{RetainFinished: new(time.Hour)})},
		{"epilog run through a live Kueue's webhooks, first 10 s", glimpse, both(startKueue(controlplane.KueueOptions{}), startEpilog)},
	}
)

func startEpilog(ctx context.Context, l *lab, s site) (func() (float64, error), error) {
	epilog, err := l.startRun(ctx, s, s.Kubeconfig, expiring)
	if err != nil {
		return nil, err
	}
	return func() (float64, error) {
		defer epilog.stop()
		return highWaterMiB(epilog.cmd.Process.Pid)
	}, nil
}

func startSweep(ctx context.Context, l *lab, s site) (func() (float64, error), error) {
	epilog, err := l.start(l.epilog(ctx, s.Kubeconfig, "sweep", "-A", "--apply", expiring))
	return func() (float64, error) {
		if <-epilog.exited; epilog.err != nil {
			return 0, epilog.failed(epilog.err)
		}
		return 0, nil
	}, err
}

func startKueue(options controlplane.KueueOptions) starter {
	return func(ctx context.Context, _ *lab, s site) (func() (float64, error), error) {
		kueue, err := s.StartKueue(ctx, options)
		if err != nil {
			return nil, err
		}
		return func() (float64, error) {
			peak, err := highWaterMiB(kueue.PID())
			return peak, errors.Join(err, s.RetireKueue(ctx, kueue))
		}, nil
	}
}

func both(first, second starter) starter {
	return func(ctx context.Context, l *lab, s site) (func() (float64, error), error) {
		stopFirst, err := first(ctx, l, s)
		if err == nil {
			err = awaitIdle(ctx, s.APIServerPID())
		}
		if err != nil {
			return nil, err
		}
		stopSecond, err := second(ctx, l, s)
		return func() (float64, error) {
			peak, secondErr := stopSecond()
			_, firstErr := stopFirst()
			return peak, errors.Join(secondErr, firstErr)
		}, err
	}
}

// startBareClient decides nothing and guards nothing. It lists metadata, and patches and deletes as many at once as epilog does.
func startBareClient(ctx context.Context, _ *lab, s site) (func() (float64, error), error) {
	workloads := metadata.NewForConfigOrDie(s.Config).Resource(kueueapi.GroupVersion.WithResource("workloads"))
	all, err := workloads.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	collect := func(w *metav1.PartialObjectMetadata) error {
		if len(w.Finalizers) > 0 {
			release := []byte(`{"metadata":{"finalizers":null}}`)
			if _, err := workloads.Namespace(w.Namespace).Patch(ctx, w.Name, types.MergePatchType, release, metav1.PatchOptions{}); err != nil {
				return err
			}
		}
		return workloads.Namespace(w.Namespace).Delete(ctx, w.Name, metav1.DeleteOptions{})
	}
	done := make(chan error, 1)
	go func() {
		var writes errgroup.Group
		writes.SetLimit(writer.MaxConcurrency)
		for i := range all.Items {
			writes.Go(func() error { return collect(&all.Items[i]) })
		}
		done <- writes.Wait()
	}()
	return func() (float64, error) { return 0, <-done }, nil
}
