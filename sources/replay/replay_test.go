package replay_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/epilog-k8s/epilog/handlers/podfinalizer"
	"github.com/epilog-k8s/epilog/handlers/slicereplacer"
	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/sources/replay"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/property"
)

func start(retention *time.Duration) (*replay.Replay, *fake.Findings) {
	p := policy.Policy{Retention: retention, MinAge: policy.DefaultMinAge}
	config, findings := fake.New().Config(false, podfinalizer.New(p), slicereplacer.New(p), workloadgc.New(p))
	return replay.New(config, 5*time.Minute), findings
}

func TestTheRecordingPlansWhatKueueDidNext(t *testing.T) {
	text, err := os.ReadFile("../../examples/resource-mode.jsonl")
	require.NoError(t, err)
	var recording []event.Event
	for line := range strings.Lines(string(text)) {
		e, err := event.FromJSON([]byte(line))
		require.NoError(t, err)
		recording = append(recording, e)
	}

	property.Check(t, func(r *rapid.T) {
		timeline, findings := start(nil)
		for i := range recording {
			require.NoError(r, timeline.Feed(t.Context(), &recording[i]))
			for _, again := range rapid.SliceOfN(rapid.IntRange(0, i), 0, 2).Draw(r, "repeats") {
				require.NoError(r, timeline.Feed(t.Context(), &recording[again]))
			}
		}
		timeline.Close(t.Context())
		require.Equal(r, []string{
			"finish job-elastic-90640: WorkloadSliceReplaced", "finish job-elastic-db7a7: WorkloadSliceReplaced",
			"release trainer-0: GroupFinished", "release trainer-1-retry: GroupFinished", "release trainer-1: Replaced",
		}, findings.Lines())
	})
}

func sent(minute int, how handler.EventType, b fixture.Builder) event.Event {
	head := fixture.Object(b).Header()
	return event.ForObject("test", how, head.APIVersion, head.Ref(), fixture.JSON(b), fixture.Now.Add(time.Duration(minute)*time.Minute))
}

func TestTimelines(t *testing.T) {
	const updated, deleted = handler.Updated, handler.Deleted
	finished := func(version string) *fixture.WorkloadBuilder {
		return fixture.Workload("w").Version(version).FinishedAt("Succeeded", fixture.Now.Add(time.Minute))
	}
	outOfSync := func(owner fixture.Builder) event.Event {
		return sent(0, updated, fixture.Workload("w").For(owner).FinishedAt("OutOfSync", fixture.Now))
	}
	collected := []string{"65m delete w"}

	var churn []event.Event
	for i := range 11_000 {
		churn = append(churn, sent(3, deleted, fixture.Job(fmt.Sprint("j", i)).Version("5")))
	}

	for _, tc := range []struct {
		name   string
		events []event.Event
		want   []string
	}{
		{"the first sweep after expiry collects", []event.Event{sent(0, updated, finished("2"))}, collected},
		{"a late event does not unfinish it", []event.Event{sent(0, updated, finished("2")), sent(1, updated, fixture.Workload("w").Version("1"))}, collected},
		{"it is collected once, though the recording goes on", []event.Event{sent(0, updated, finished("2")), sent(90, updated, finished("3"))}, collected},
		{"a late event does not revive it", []event.Event{sent(0, deleted, finished("3")), sent(1, updated, finished("2"))}, nil},
		{"nor after its grave is forgotten", slices.Concat([]event.Event{sent(2, deleted, finished("3"))}, churn, []event.Event{sent(1, updated, finished("2"))}), nil},
		{"a namesake runs on", []event.Event{
			sent(0, updated, fixture.Workload("w").WithUID("new").CreatedAt(fixture.Now)), sent(1, updated, finished("9")),
		}, nil},
		{"an owner that is not shown is not gone", []event.Event{outOfSync(fixture.Job("j"))}, []string{"end unknown w"}},
		{"an owner whose deletion is shown is", []event.Event{outOfSync(fixture.Job("j")), sent(1, deleted, fixture.Job("j"))}, []string{"60m delete w"}},
		{"a pod that left the selector is not", []event.Event{outOfSync(fixture.Pod("p")), sent(1, deleted, fixture.Pod("p"))}, []string{"end unknown w"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			timeline, findings := start(new(time.Hour))
			for i := range tc.events {
				require.NoError(t, timeline.Feed(t.Context(), &tc.events[i]))
			}
			timeline.Advance(t.Context(), fixture.Now.AddDate(5000, 0, 0))
			end := timeline.Close(t.Context())

			var got []string
			for _, f := range findings.All() {
				if f.Time.Equal(end) {
					got = append(got, fmt.Sprint("end ", f.State, " ", f.Name))
				} else {
					got = append(got, fmt.Sprintf("%.0fm %s %s", f.Time.Sub(fixture.Now).Minutes(), f.Action, f.Name))
				}
			}
			assert.Equal(t, tc.want, got)
		})
	}
}
