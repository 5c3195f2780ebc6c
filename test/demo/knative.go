package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/knative/client"
	"github.com/epilog-k8s/epilog/test/stage"
)

const (
	mender       = "podfinalizer"
	showServices = "kubectl get revisions -n " + client.Namespace + " -l serving.knative.dev/routingState=active -o custom-columns-file=test/demo/columns/services"
	showPods     = "kubectl get pods -n " + storyNamespace + " -o custom-columns-file=test/demo/columns/pods"
)

// knativeStory shows the chart at work in the cluster that test/knative/cluster.sh runs.
type knativeStory struct {
	shell
	cluster client.Cluster
	// failedAt is when the story's pod failed.
	failedAt time.Time
}

func runKnative(ctx context.Context, n narrator) error {
	cluster, err := client.Connect()
	if err != nil {
		return err
	}
	kubectl, err := exec.LookPath("kubectl")
	if err != nil {
		return err
	}
	s := &knativeStory{cluster: cluster, shell: shell{narrator: n, kubeconfig: client.Kubeconfig, programs: map[string]string{"kubectl": kubectl}}}
	for _, chapter := range []func(context.Context) error{s.install, s.rest, s.fail, s.mend, s.restAgain} {
		if err := chapter(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *knativeStory) install(ctx context.Context) error {
	s.heading("Install epilog, as docs/install.md says")
	s.say("The first build of the images takes a few minutes.")
	if err := s.cluster.CreateQueue(ctx, storyNamespace, corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}); err != nil {
		return err
	}
	for _, start := range []string{"make images", "config/exempt-from-kueue.sh", "helm install epilog", "helm upgrade epilog"} {
		line, err := client.Documented(start)
		if err != nil {
			return err
		}
		s.command(line)
		if _, err := client.RunDocumented(ctx, start); err != nil {
			return err
		}
	}
	if err := errors.Join(client.UnpackCommandLine(ctx), s.cluster.AwaitReady(ctx)); err != nil {
		return err
	}
	return s.cluster.AwaitSources(ctx)
}

func (s *knativeStory) rest(ctx context.Context) error {
	s.heading("While all is well, the handlers are at zero")
	s.say("Kueue admits a group of two pods. Every change reaches triage, which can only read, and which finds nothing to do.")
	if err := errors.Join(s.join(ctx, "train-0"), s.join(ctx, "train-1")); err != nil {
		return err
	}
	running := func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }
	if err := errors.Join(s.awaitPod(ctx, "train-0", "runs", running), s.awaitPod(ctx, "train-1", "runs", running)); err != nil {
		return err
	}
	if err := s.run(ctx, showPods); err != nil {
		return err
	}
	return s.showZero(ctx)
}

func (s *knativeStory) fail(ctx context.Context) error {
	s.heading("A pod fails, and is replaced")
	s.say("Kueue loses its leader, so it will not tidy up. Then train-1 fails.")
	if err := s.cluster.StallKueue(ctx); err != nil {
		return err
	}
	s.failedAt = time.Now()
	if err := s.cluster.SetPhase(ctx, storyNamespace, "train-1", corev1.PodFailed); err != nil {
		return err
	}
	if err := s.run(ctx, showPods); err != nil {
		return err
	}
	s.say("Its replacement is created. The group needs train-1 no longer, but Kueue's finalizer still pins it.")
	return s.join(ctx, "train-1-retry")
}

func (s *knativeStory) mend(ctx context.Context) error {
	replaced := time.Now()
	if err := s.awaitPod(ctx, "train-1", "is released", func(pod *corev1.Pod) bool { return len(pod.Finalizers) == 0 }); err != nil {
		return err
	}
	s.heading("One Service wakes, and mends it")
	s.say(fmt.Sprintf("triage sent an event for %s, and Knative started it. From zero to the fix took %.1f s.", mender, time.Since(replaced).Seconds()))
	if err := s.cluster.AwaitReady(ctx); err != nil {
		return err
	}
	if err := errors.Join(s.run(ctx, showServices), s.run(ctx, showPods)); err != nil {
		return err
	}
	if err := client.Await(ctx, mender+" has answered", s.onlyTheMenderWoke); err != nil {
		return err
	}
	s.confirm("train-1 is free to go, and no other handler was sent anything.")
	return nil
}

func (s *knativeStory) onlyTheMenderWoke() error {
	deliveries, err := client.Deliveries(s.failedAt)
	if err != nil {
		return err
	}
	services := map[string]bool{}
	for _, delivery := range deliveries {
		services[delivery.Service] = true
	}
	delete(services, event.Triage)
	if len(services) != 1 || !services[mender] {
		return fmt.Errorf("events went to %v", services)
	}
	return nil
}

func (s *knativeStory) restAgain(ctx context.Context) error {
	s.heading("It goes back to zero")
	s.say("That takes a few idle seconds here, and about a minute with Knative's defaults.")
	return errors.Join(s.showZero(ctx), s.cluster.ResumeKueue(ctx))
}

func (s *knativeStory) showZero(ctx context.Context) error {
	if err := s.cluster.AwaitZero(ctx, event.Triage); err != nil {
		return err
	}
	if err := s.run(ctx, showServices); err != nil {
		return err
	}
	s.confirm("nothing that may write is running.")
	return nil
}

// join submits a pod of the group, as a user would. Kueue's webhook gates it and adds the finalizer.
func (s *knativeStory) join(ctx context.Context, name string) error {
	pod := fixture.PlainPod(name).Group("train", 2).Without(kueue.RoleAnnotation).Label("kueue.x-k8s.io/queue-name", "lq")
	pod.Pod.Spec.NodeName, pod.Pod.Status.Phase = "", corev1.PodPending
	return (&stage.Stage{Client: s.cluster.Client, Namespace: storyNamespace}).Create(ctx, pod)
}

func (s *knativeStory) awaitPod(ctx context.Context, name, what string, is func(*corev1.Pod) bool) error {
	return client.Await(ctx, name+" "+what, func() error {
		var pod corev1.Pod
		if err := s.cluster.Client.Get(ctx, kube.ObjectKey{Namespace: storyNamespace, Name: name}, &pod); err != nil || is(&pod) {
			return err
		}
		return fmt.Errorf("it is %s, with the finalizers %v", pod.Status.Phase, pod.Finalizers)
	})
}
