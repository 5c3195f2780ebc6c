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

// finishedWorkload builds what a Job leaves behind, about 3 KB once the server has added managedFields.
func finishedWorkload(i int) *fixture.WorkloadBuilder {
	job := fixture.Job(fmt.Sprintf("train-%06d", i))
	w := fixture.Workload("job-"+job.Job.Name).For(job).Reserved().FinishedAt("Succeeded", time.Now().Add(-finishedFor))
	addOptions(&w.Workload.Spec.PodSets[0].Template.Spec.Containers[0], 3)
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

// stageWorkloads creates the Workloads numbered from up to, and describes all there then are.
func (l *lab) stageWorkloads(ctx context.Context, s site, from, to int, build func(int) *fixture.WorkloadBuilder) (string, error) {
	l.progress("creating %d Workloads", to-from)
	if err := s.CreateMany(ctx, to-from, func(i int) []fixture.Builder { return []fixture.Builder{build(from + i)} }); err != nil {
		return "", err
	}
	sample, err := s.served(ctx, build(0))
	return sprintf("%d Workloads of %s", to, kilobytes(sample)), err
}

func kilobytes(data []byte) string { return fmt.Sprintf("%.1f KB", float64(len(data))/1000) }
