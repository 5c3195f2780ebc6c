package main

import (
	"context"
	"testing"

	"github.com/epilog-k8s/epilog/functions/runtime"
	"github.com/epilog-k8s/epilog/handlers/orphanpod"
	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

func TestEvents(t *testing.T) {
	job := fixture.Job("train")
	pod := fixture.PlainPod("train-0").ControlledBy(job).Finalizers(batch.TrackingFinalizer).Succeeded()

	for _, delivery := range []product.Delivery{
		{
			Name: "releases a pod whose Job is gone", Args: []string{"--apply"}, About: pod,
			Changes: []string{"applied release Pod/train-0 JobGone"},
			Writes:  []string{"PATCH pods/train-0", "POST events"},
		},
		{Name: "leaves a pod that its Job has yet to count", Args: []string{"--apply"}, About: pod, Others: []fixture.Builder{job}},
		{Name: "only observes by default", About: pod, Changes: []string{"planned release Pod/train-0 JobGone"}},
	} {
		delivery.Run(t, func(ctx context.Context, args []string) error { return runtime.Run(ctx, args, orphanpod.New) })
	}
}
