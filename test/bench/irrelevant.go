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
		epilog, err := l.startReceiver(ctx, "epilog serve",
			l.epilog(ctx, tap.Kubeconfig, "serve", "-A", retaining, "--apply", "--listen", anyLoopbackPort))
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
			if err := errors.Join(checkCounting(ctx, tap, epilog, pod), raceWithPeers(ctx, l, epilog, events, size)); err != nil {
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

// raceWithPeers has the receivers take turns, so that a busy spell on the machine slows them alike.
func raceWithPeers(ctx context.Context, l *lab, epilog *receiver, events []wire, size string) error {
	sdk, err := l.startPeer(ctx, "sdk-go with a typed decode", sdkPeer)
	if err != nil {
		return err
	}
	defer sdk.stop()
	floor, err := l.startPeer(ctx, "net/http discarding the body", floorPeer)
	if err != nil {
		return err
	}
	defer floor.stop()

	field := []*receiver{epilog, sdk, floor}
	for _, r := range field {
		if err := r.take(ctx, events); err != nil { // a warm-up
			return r.failed(err)
		}
	}
	n := l.scaled(200_000_000 / len(events[0]))
	return l.repeat(func() (err error) {
		rates, cpu := map[*receiver]float64{}, map[*receiver]time.Duration{}
		for _, r := range field {
			if cpu[r], err = cpuTimeOf(r.cmd.Process.Pid, func() (err error) {
				rates[r], err = send(ctx, r.address, events, n)
				return err
			}); err != nil {
				return r.failed(err)
			}
			l.record(r.name+", "+size+" events", figure{rates[r], perSecond}, noTarget)
		}
		l.record("epilog serve against sdk-go, "+size+" events", figure{rates[epilog] / rates[sdk], times}, atLeast(2))
		l.record("the same, by each one's own CPU time, "+size+" events", figure{cpu[sdk].Seconds() / cpu[epilog].Seconds(), times}, noTarget)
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
