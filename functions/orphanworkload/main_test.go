package main

import (
	"context"
	"testing"

	"github.com/epilog-k8s/epilog/functions/runtime"
	"github.com/epilog-k8s/epilog/handlers/orphanworkload"
	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

func TestEvents(t *testing.T) {
	// This is what kubectl delete --cascade=orphan leaves of a Job.
	orphan := fixture.Workload("job-w").Label(kueue.JobUIDLabel, "uid-train").Reserved()
	running := fixture.PlainPod("train-0").Label(batch.JobUIDLabel, "uid-train")

	for _, delivery := range []product.Delivery{
		{
			Name: "returns the quota", Args: []string{"--apply"}, About: orphan,
			Changes: []string{"applied finish Workload/job-w OwnerNotFound", "applied release Workload/job-w OwnerNotFound"},
			Writes:  []string{"PATCH workloads/job-w/status", "PATCH workloads/job-w", "POST events", "POST events"},
		},
		{Name: "waits while a pod runs", Args: []string{"--apply"}, About: orphan, Others: []fixture.Builder{running}},
		{
			Name: "only observes by default", About: orphan,
			Changes: []string{"planned finish Workload/job-w OwnerNotFound", "planned release Workload/job-w OwnerNotFound"},
		},
	} {
		delivery.Run(t, func(ctx context.Context, args []string) error { return runtime.Run(ctx, args, orphanworkload.New) })
	}
}
