package plan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestResult(t *testing.T) {
	w := func(finalizers ...string) *fixture.WorkloadBuilder {
		return fixture.Workload("w").Finalizers(finalizers...)
	}
	for name, tc := range map[string]struct {
		action       plan.Action
		finalizer    string
		before, want fixture.Builder
	}{
		"a release leaves other finalizers":    {plan.Release, "ours", w("ours", "theirs").Deleting(), w("theirs").Deleting()},
		"the last release ends a deletion":     {plan.Release, "ours", w("ours").Deleting(), nil},
		"a delete removes the object":          {plan.Delete, "ours", w("ours"), nil},
		"a delete waits for other finalizers":  {plan.Delete, "ours", w("ours", "theirs"), w("theirs").DeletedAt(fixture.Now)},
		"a second delete keeps the first time": {plan.Delete, "ours", w("theirs").Deleting(), w("theirs").Deleting()},
		"a finish replaces Finished alone": {
			plan.Finish, "", w("ours").Condition("Finished", metav1.ConditionFalse, "No", fixture.Ago(time.Hour)).Reserved(),
			w("ours").Reserved().FinishedAt("Done", fixture.Now),
		},
	} {
		t.Run(name, func(t *testing.T) {
			change := plan.Change{Action: tc.action, Target: fixture.Object(tc.before), Finalizer: tc.finalizer, Why: plan.Why{Reason: "Done"}}
			var want object.Object
			if tc.want != nil {
				want = fixture.Object(tc.want)
			}
			assert.Equal(t, want, change.Result(fixture.Now))
			assert.Equal(t, fixture.Object(tc.before), change.Target, "the target is shared, and must not change")
		})
	}
}

func TestFindings(t *testing.T) {
	pod, why, denied := fixture.Object(fixture.Pod("p")), plan.Because("Why", "%d pods", 2), fault.New(fault.Denied, "no")
	change := plan.Change{Action: plan.Release, Target: pod, Why: why}
	var p plan.Plan
	p.Wait(pod, why)
	p.Doubt(pod, why)
	p.Unread(pod, fmt.Errorf("read its owner: %w", denied))

	var got []string
	for _, f := range append(p.Notes, change.Finding(plan.Applied), change.Blocked(denied)) {
		assert.Equal(t, []string{"Pod", "team-a", "p", "uid-p"}, []string{f.Kind, f.Namespace, f.Name, string(f.UID)})
		got = append(got, fmt.Sprintf("%s %s %s: %s (%s)", f.Action, f.State, f.Reason, f.Message, f.Cause()))
	}
	assert.Equal(t, []string{
		"none waiting Why: 2 pods ()",
		"none unknown Why: 2 pods ()",
		"none unknown AdmissionDenied: read its owner: no (AdmissionDenied)",
		"release applied Why: 2 pods ()",
		"release blocked AdmissionDenied: no (AdmissionDenied)",
	}, got)
}

func TestStages(t *testing.T) {
	release, remove := plan.Change{Action: plan.Release}, plan.Change{Action: plan.Delete}
	var p plan.Plan
	p.Add(release)
	p.Add(release)
	p.Then()
	p.Add(remove)
	assert.Equal(t, [][]plan.Change{{release, release}, {remove}}, p.Stages)
}

func TestRecheckKeepsTheEarliestTime(t *testing.T) {
	soon, later := fixture.Now, fixture.Now.Add(time.Hour)
	for _, times := range [][]time.Time{{soon}, {soon, later}, {later, soon}, {soon, {}}, {{}, soon}} {
		var p plan.Plan
		for _, at := range times {
			p.Recheck(at)
		}
		assert.Equal(t, soon, p.RecheckAt, times)
	}
}
