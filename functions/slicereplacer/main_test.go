package main

import (
	"context"
	"testing"

	"github.com/epilog-k8s/epilog/functions/runtime"
	"github.com/epilog-k8s/epilog/handlers/slicereplacer"
	"github.com/epilog-k8s/epilog/test/product"
)

func TestRecordedEvents(t *testing.T) {
	for _, replay := range []product.Replay{
		{
			Name: "finishes each slice once the next holds quota", Args: []string{"--apply"},
			Changes: []string{"applied finish Workload/job-elastic-db7a7 WorkloadSliceReplaced", "applied finish Workload/job-elastic-90640 WorkloadSliceReplaced"},
			Writes:  []string{"PATCH workloads/job-elastic-db7a7/status", "PATCH workloads/job-elastic-90640/status", "POST events", "POST events"},
		},
		{
			Name:    "only observes by default",
			Changes: []string{"planned finish Workload/job-elastic-db7a7 WorkloadSliceReplaced", "planned finish Workload/job-elastic-90640 WorkloadSliceReplaced"},
		},
	} {
		replay.Run(t, func(ctx context.Context, args []string) error { return runtime.Run(ctx, args, slicereplacer.New) })
	}
}
