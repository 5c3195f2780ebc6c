package handler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestFindings(t *testing.T) {
	pod, why, denied := fixture.Object(fixture.Pod("p")), handler.Because("Why", "%d pods", 2), fault.New(fault.Denied, "no")
	change := handler.Change{Action: handler.ActionRelease, Target: pod, Why: why}
	var p handler.Plan
	p.Wait(pod, why)
	p.Doubt(pod, why)
	p.Unread(pod, fmt.Errorf("read its owner: %w", denied))

	var got []string
	for _, f := range append(p.Notes, change.Finding(handler.Applied), change.Blocked(denied)) {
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
	release, remove := handler.Change{Action: handler.ActionRelease}, handler.Change{Action: handler.ActionDelete}
	var p handler.Plan
	p.Add(release)
	p.Add(release)
	p.Then()
	p.Add(remove)
	assert.Equal(t, [][]handler.Change{{release, release}, {remove}}, p.Stages)
}

func TestRecheckKeepsTheEarliestTime(t *testing.T) {
	soon, later := fixture.Now, fixture.Now.Add(time.Hour)
	for _, times := range [][]time.Time{{soon}, {soon, later}, {later, soon}, {soon, {}}, {{}, soon}} {
		var p handler.Plan
		for _, at := range times {
			p.Recheck(at)
		}
		assert.Equal(t, soon, p.RecheckAt, times)
	}
}
