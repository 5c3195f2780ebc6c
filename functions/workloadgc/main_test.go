package main

import (
	"context"
	"testing"

	"github.com/epilog-k8s/epilog/functions/runtime"
	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/test/product"
)

func TestRecordedEvents(t *testing.T) {
	for _, replay := range []product.Replay{
		{
			Name: "collects all that finished but the first slice", Args: []string{"--apply", "--retention", "30m"},
			Changes: []string{
				"applied delete Workload/trainers RetentionExpired",
				"applied delete Workload/job-elastic-90640 RetentionExpired",
				"applied delete Workload/job-report-865ea RetentionExpired",
			},
			Writes: []string{
				"DELETE workloads/trainers",
				"PATCH workloads/job-elastic-90640", "DELETE workloads/job-elastic-90640",
				"PATCH workloads/job-report-865ea", "DELETE workloads/job-report-865ea",
			},
		},
		{Name: "waits for the retention", Args: []string{"--apply", "--retention", "1d"}},
		{Name: "deletes nothing without a retention", Args: []string{"--apply"}},
	} {
		replay.Run(t, func(ctx context.Context, args []string) error { return runtime.Run(ctx, args, workloadgc.New) })
	}
}
