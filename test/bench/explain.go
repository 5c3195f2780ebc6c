package main

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// explainEachKind adds a running Job to the Workloads that are there, and times `epilog explain` around it.
func explainEachKind(ctx context.Context, l *lab, s site, workloads string) error {
	job := fixture.Job("running")
	pod := fixture.PlainPod("running-0").ControlledBy(job).Label(batch.JobUIDLabel, string(job.Job.UID)).Finalizers(batch.TrackingFinalizer)
	queue := fixture.Other("kueue.x-k8s.io/v1beta2", "ClusterQueue", "cq").In("")
	s = s.in(team(0))
	if err := s.Create(ctx, job, pod, fixture.Workload("job-running").For(job).Reserved(), queue); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	for _, subject := range []struct{ kind, name, want string }{
		{"workload", "job-running", "running-0"},
		{"job", "running", "job-running"},
		{"pod", "running-0", "job-running"},
		{"namespace", s.Namespace, s.Namespace},
		{"clusterqueue", "cq", "1 cpu"},
	} {
		cost, err := l.once(ctx, s, subject.want, "explain", subject.kind, subject.name, "-n", s.Namespace, retaining)
		if err != nil {
			return err
		}
		l.record("explain "+subject.kind+", among "+workloads+": wall time", figure{cost.wall.Seconds(), seconds}, under(1))
	}
	return nil
}
