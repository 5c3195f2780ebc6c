package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// measureIrrelevant sends updates of healthy pods. They are Kueue's own, so
// that epilog cannot dismiss one without reading its body.
func measureIrrelevant(ctx context.Context, l *lab) error {
	return l.onFreshCluster(ctx, func(s site) error {
		tap, err := s.Tap()
		if err != nil {
			return err
		}
		defer tap.Close()
		epilog, err := l.startReceiver(ctx, l.epilog(ctx, tap.Kubeconfig, "serve", "-A", retaining, "--apply", "--listen", anyLoopbackPort))
		if err != nil {
			return err
		}
		defer epilog.stop()

		for _, options := range []int{7, largeSpec} {
			pod, size, err := stageHealthyPod(ctx, s, options)
			if err != nil {
				return err
			}
			events, err := updatesLike(ctx, pod, l.scaled(1_000))
			if err != nil {
				return err
			}
			requests, err := requestsCaused(ctx, tap, func() error { return epilog.take(ctx, events) })
			if err != nil {
				return err
			}
			l.record(sprintf("API requests caused by %d %s events", len(events), size), figure{float64(requests), count}, atMost(0))
			if err := errors.Join(checkCounting(ctx, tap, epilog, pod), measureRate(ctx, l, epilog, events, size)); err != nil {
				return err
			}
		}
		return nil
	})
}

// checkCounting makes sure that a count of zero means something: a failed pod must cost a request.
func checkCounting(ctx context.Context, tap *controlplane.Tap, epilog *receiver, healthy *corev1.Pod) error {
	failed := healthy.DeepCopy()
	failed.Status.Phase = corev1.PodFailed
	events, err := updatesLike(ctx, failed, 1)
	if err != nil {
		return err
	}
	requests, err := requestsCaused(ctx, tap, func() error { return epilog.take(ctx, events) })
	if err == nil && requests == 0 {
		return errors.New("no request was counted even for a relevant event")
	}
	return err
}

func measureRate(ctx context.Context, l *lab, epilog *receiver, events []wire, size string) error {
	n := l.scaled(200_000_000 / len(events[0]))
	return l.repeat(func() error {
		rate, err := send(ctx, epilog.address, events, n)
		if err != nil {
			return epilog.failed(err)
		}
		l.record("epilog serve, "+size+" events", figure{rate, perSecond}, noTarget)
		return nil
	})
}

// stageHealthyPod returns a running member of a group as the server holds it, and its size.
func stageHealthyPod(ctx context.Context, s site, options int) (*corev1.Pod, string, error) {
	built := fixture.Pod(fmt.Sprint("model-", options)).Group("train", 2)
	addOptions(&built.Pod.Spec.Containers[0], options)
	if err := s.Create(ctx, built); err != nil {
		return nil, "", err
	}
	if err := s.SetPhase(ctx, s.Namespace, built.Pod.Name, corev1.PodRunning); err != nil {
		return nil, "", err
	}
	data, err := s.served(ctx, built)
	if err != nil {
		return nil, "", err
	}
	var pod corev1.Pod
	return &pod, kilobytes(data), json.Unmarshal(data, &pod)
}

// updatesLike returns Resource-mode events for n pods that differ from the model in name.
func updatesLike(ctx context.Context, model *corev1.Pod, n int) ([]wire, error) {
	pod := model.DeepCopy()
	events := make([]wire, n)
	for i := range events {
		pod.Name = fmt.Sprintf("train-%04d", i)
		data, err := json.Marshal(pod)
		if err != nil {
			return nil, err
		}
		ref := object.Ref{Kind: object.PodKind, Namespace: pod.Namespace, Name: pod.Name}
		if events[i], err = encode(ctx, event.ForObject("https://kubernetes.default.svc", handler.Updated, "v1", ref, data, time.Now())); err != nil {
			return nil, err
		}
	}
	return events, nil
}
