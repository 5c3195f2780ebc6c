package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestAHoldCoversWhatItsObjectOwns(t *testing.T) {
	s := newScene(t)
	job, member := fixture.Job("job").Annotate(policy.HoldKey, "true"), fixture.Pod("member").Group("group", 1).Succeeded()
	s.create(job, expired("of-job").For(job), fixture.Pod("of-job").ControlledBy(job).Failed().Deleting(),
		member, fixture.GroupWorkload("group", 1).OwnedBy(member).Finished("Succeeded").Label(policy.HoldKey, "true"))

	assert.Subset(t, reported(s.sweep(apply...)), []string{
		"waiting delete Workload/of-job Held", "waiting release Pod/of-job Held", "waiting release Pod/member Held",
	})
	assert.Empty(t, s.tap.Writes())

	s.follow(s.explain("workload/of-job", preview...), "kubectl annotate job.batch")
	assert.Subset(t, reported(s.sweep(apply...)), []string{"applied delete Workload/of-job RetentionExpired", "applied release Pod/of-job PodDeleted"})
}

func TestOwnersAreReadInBulk(t *testing.T) {
	const jobs = 60
	for name, verbs := range map[string][]string{"listed": {"*"}, "one by one, if they may not be listed": {"get"}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.grant("owners", "collector", verbs, "jobs")
			s.allow("collector", []string{"*"}, "pods", "workloads", "namespaces")
			require.NoError(t, s.CreateMany(t.Context(), jobs, func(i int) []fixture.Builder {
				job := fixture.Job(fmt.Sprintf("job-%02d", i)).Annotate(policy.HoldKey, fmt.Sprint(i%10 == 9))
				return []fixture.Builder{job, expired(job.Job.Name).For(job).Released()}
			}))

			epilog := s.sweep(append(apply, "--as", "collector", "--handlers", collector)...)

			assert.Len(t, inState(epilog, handler.Waiting), jobs/10)
			assert.Len(t, s.workloads(), jobs/10)
			reads := slices.DeleteFunc(s.tap.Exchanges(), func(e controlplane.Exchange) bool {
				return e.Method != http.MethodGet || !strings.Contains(e.URL.Path, "/jobs/")
			})
			assert.Equal(t, name == "listed", len(reads) <= 16, "%d Jobs were read", len(reads))
		})
	}
}

func TestAnOwnerThatMayNotBeReadIsABrake(t *testing.T) {
	s, job := newScene(t), fixture.Job("job")
	s.allow("collector", []string{"*"}, "pods", "workloads", "namespaces")
	s.create(job, expired("w").For(job))

	epilog := s.sweep(append(apply, "--as", "collector", "--handlers", collector)...)

	assert.Equal(t, []string{"unknown delete Workload/w Forbidden"}, reported(epilog))
	assert.Contains(t, epilog.Stdout(), `cannot get resource \"jobs\"`)
	assert.Empty(t, s.tap.Writes())
}
