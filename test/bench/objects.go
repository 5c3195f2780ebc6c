package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/test/fixture"
)

// Workloads finished a day ago, so the retention alone decides whether they have expired.
const (
	finishedFor = 24 * time.Hour
	retaining   = "--retention=7d"
	expiring    = "--retention=1h"
)

// The numbers of variables that make a Workload of about 3 KB, and one of ten times that.
const (
	smallSpec = 3
	largeSpec = 340
)

func jobSet(name string) *fixture.OtherBuilder {
	return fixture.Other(jobSetGroup+"/"+jobSetVersion, jobSetKind, name)
}

// finishedWorkload is for measurements in which the owner need not exist.
func finishedWorkload(name string, options int) *fixture.WorkloadBuilder {
	return finishedWorkloadOf(jobSet(name), options)
}

// finishedWorkloadOf builds what a JobSet leaves behind. Kueue runs without that integration,
// so nothing but its retention acts on these, and it wastes no request on a race with itself.
func finishedWorkloadOf(owner *fixture.OtherBuilder, options int) *fixture.WorkloadBuilder {
	w := fixture.Workload("jobset-"+owner.API().GetName()).For(owner).Reserved().FinishedAt("Succeeded", time.Now().Add(-finishedFor))
	addOptions(&w.Workload.Spec.PodSets[0].Template.Spec.Containers[0], options)
	return w
}

// addOptions gives a container the command and environment of a real one.
func addOptions(container *corev1.Container, n int) {
	container.Command = []string{"python", "train.py", "--epochs=3"}
	for i := range n {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprintf("OPTION_%d", i), Value: fmt.Sprintf("value-%d", i)})
	}
}

// served returns a staged object's JSON, managedFields and all.
func (s site) served(ctx context.Context, b fixture.Builder) ([]byte, error) {
	obj, err := s.Get(ctx, b)
	if err != nil {
		return nil, err
	}
	return obj.MarshalJSON()
}

func kilobytes(data []byte) string { return fmt.Sprintf("%.1f KB", float64(len(data))/1000) }
