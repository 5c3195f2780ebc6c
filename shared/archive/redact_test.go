package archive_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/archive"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestAStoredGroupKeepsItsOutcomeAndNoOtherMessage(t *testing.T) {
	for _, tc := range []struct {
		name, message string // as JSON
		want          policy.Outcome
	}{
		{"failed", `"Pods succeeded: 0/2."`, policy.Failed},
		{"succeeded", `"Pods succeeded: 2/2."`, policy.Succeeded},
		{"an escaped slash", `"Pods succeeded: 1\/2."`, policy.Failed},
		{"text after it", fmt.Sprintf(`"Pods succeeded: 2/2.\n%s"`, fixture.Secret), policy.OtherOutcome},
		{"text before it", fmt.Sprintf(`"Pods %s Pods succeeded: 2/2."`, fixture.Secret), policy.OtherOutcome},
		{"a number that is no count", `"Pods succeeded: 4111111111111111/2."`, policy.OtherOutcome},
		{"not a string", fmt.Sprintf(`{"text":%q}`, fixture.Secret), policy.OtherOutcome},
	} {
		t.Run(tc.name, func(t *testing.T) {
			e := about(fixture.GroupWorkload("g", 2).Finished("Succeeded"))
			e.DataEncoded = []byte(strings.Replace(string(e.Data()), `"message":"Succeeded"`, `"message":`+tc.message, 1))
			s, dir := open(t, false)
			require.NoError(t, s.Append(t.Context(), e))

			stored, err := event.FromJSON([]byte(files(t, dir, archive.Window{})[0]))
			require.NoError(t, err)
			w, err := object.Decode(object.WorkloadKind, stored.Data())
			require.NoError(t, err)
			assert.Equal(t, tc.want, policy.OutcomeOf(w.(*object.Workload)))
			assert.Equal(t, tc.want != policy.OtherOutcome, strings.Contains(string(stored.Data()), `"message"`))
		})
	}
}

func TestStoredWorkCanStillBeDone(t *testing.T) {
	work := event.Work{Unfinished: []string{"orphanpod"}, Handlers: []event.HandlerWork{
		{Name: "workloadgc", Sweep: true, Subjects: []event.Subject{{Group: "kueue.x-k8s.io", Kind: "Workload", Namespace: "a", Name: "w"}}},
	}}
	s, dir := open(t, false)
	require.NoError(t, s.Append(t.Context(), *work.Event(fixture.Now)))

	stored, err := event.FromJSON([]byte(files(t, dir, archive.Window{})[0]))
	require.NoError(t, err)
	got, err := event.ParseWork(&stored)
	require.NoError(t, err)
	assert.Equal(t, work, got)
}
