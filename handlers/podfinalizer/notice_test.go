package podfinalizer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestFilter(t *testing.T) {
	const theGroup, thePod, nothing = "PodGroup team-a/g", "Pod team-a/p", ""
	single := func() *fixture.WorkloadBuilder { return fixture.Workload("w").For(fixture.Pod("p")) }

	for _, tc := range []struct {
		name string
		how  handler.EventType
		seen fixture.Builder
		want string
	}{
		{"a pod that is not Kueue's", handler.Updated, fixture.PlainPod("p").Failed(), nothing},
		{"a single pod starts", handler.Added, fixture.Pod("p"), nothing},
		{"a single pod ends", handler.Updated, fixture.Pod("p").Succeeded(), thePod},
		{"a member runs on", handler.Updated, member("a"), nothing},
		{"a member fails", handler.Updated, member("a").Failed(), theGroup},
		{"our own release comes back", handler.Updated, member("a").Failed().Released(), nothing},
		{"a new member may be a replacement", handler.Added, member("a"), theGroup},
		{"so may one that has no node yet", handler.Updated, member("a").Gated(), theGroup},
		{"a sweep starts from the pods that linger", handler.Listed, member("a").Gated(), nothing},
		{"a sweep explains a pod that will not stop", handler.Listed, member("a").Deleting(), theGroup},
		{"a running member vanishes", handler.Deleted, member("a"), theGroup},
		{"an ended member vanishes", handler.Deleted, member("a").Failed(), nothing},
		{"a group's Workload changes", handler.Updated, workload(), theGroup},
		{"a group's Workload vanishes unfinished", handler.Deleted, workload(), theGroup},
		{"a group's Workload is collected", handler.Deleted, workload().Finished("Succeeded"), nothing},
		{"a Workload vanishes, and only its name is known", handler.Deleted, fixture.Workload("g").WithUID(""), theGroup},
		{"a single pod's Workload is admitted", handler.Updated, single().Reserved(), nothing},
		{"a single pod's Workload finishes", handler.Updated, single().Finished("Failed"), thePod},
		{"a Job's Workload finishes", handler.Updated, fixture.Workload("w").For(fixture.Job("j")).Finished("Succeeded"), nothing},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := nothing
			if request, ok := subject.Filter(tc.how, fixture.Object(tc.seen)); ok {
				got = request.Subject.String()
			}
			assert.Equal(t, tc.want, got)
		})
	}
}
