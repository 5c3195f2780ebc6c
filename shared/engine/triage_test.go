package engine_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/handlers/jobrunner"
	"github.com/epilog-k8s/epilog/handlers/orphanpod"
	"github.com/epilog-k8s/epilog/handlers/orphanworkload"
	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// broker routes as the chart's Triggers do, and gives every event to a new process.
type broker struct {
	*installation
	handlers []handler.Handler
	brakes   []engine.Brake
}

func newBroker(t *testing.T, given ...fixture.Builder) *broker {
	return &broker{installation: install(t, given...), handlers: handlers()}
}

// deliver sends an event to triage, and follows every reply. It returns who got an event, in order.
func (b *broker) deliver(e *event.Event) (woken []string) {
	for queue := []*event.Event{e}; len(queue) > 0; queue = queue[1:] {
		e := queue[0]
		require.Less(b.t, len(woken), 100, "events loop")
		configs := map[string]engine.Config{}
		if !slices.Contains([]string{event.WorkType, event.ContinueType}, e.Type()) || event.Extension(e, "fortriage") != "" {
			config := b.config()
			config.Handlers, config.Applier, config.Triage, config.Brakes = b.handlers, nil, true, b.brakes
			configs[event.Triage] = config
		}
		for _, h := range b.handlers {
			if name := h.Describe().Name; event.Extension(e, "for"+name) != "" || event.Extension(e, "handler") == name {
				config := b.config()
				config.Handlers = []handler.Handler{h}
				configs[name] = config
			}
		}
		for _, name := range slices.Sorted(maps.Keys(configs)) {
			outcome, err := engine.New(configs[name]).Handle(b.t.Context(), e)
			require.NoError(b.t, err)
			woken = append(woken, name)
			if outcome.Reply != nil {
				queue = append(queue, outcome.Reply)
			}
		}
	}
	return woken
}

func TestWhomTriageWakes(t *testing.T) {
	failed := fixture.Pod("a").Group("g", 1).Failed()
	unreplaced := []fixture.Builder{failed, fixture.GroupWorkload("g", 1).Reserved()}
	replaced := append(slices.Clone(unreplaced), fixture.Pod("b").Group("g", 1))
	collected := []string{"delete w: RetentionExpired"}
	for _, tc := range []struct {
		name      string
		given     []fixture.Builder
		event     *event.Event
		observing bool
		woken     []string
		want      []string
	}{
		{name: "an event that no filter wants", given: replaced, event: resourceEvent(handler.Updated, fixture.PlainPod("p"))},
		{name: "one whose decision is to wait", given: unreplaced, event: resourceEvent(handler.Updated, failed), want: []string{"waiting a: AwaitingReplacement"}},
		{name: "a forged one", given: []fixture.Builder{fixture.Workload("w")}, event: resourceEvent(handler.Updated, expired("w"))},
		{name: "a change", given: replaced, event: resourceEvent(handler.Updated, failed), woken: []string{"podfinalizer"}, want: []string{"release a: Replaced"}},
		{name: "a change in Reference mode", given: []fixture.Builder{expired("w")}, event: referenceEvent("update", expired("w")), woken: []string{"workloadgc"}, want: collected},
		{name: "a held change", given: []fixture.Builder{expired("w").Label(policy.HoldKey, "true")}, event: ping(), want: []string{"waiting w: Held"}},
		{name: "a ping with nothing due", given: []fixture.Builder{fixture.Workload("w")}, event: ping()},
		{name: "a ping with work for two", given: append(slices.Clone(replaced), expired("w")), event: ping(), woken: []string{"podfinalizer", "workloadgc"}, want: append(collected, "release a: Replaced")},
		{name: "an observer logs the plans itself", given: []fixture.Builder{expired("w")}, event: ping(), observing: true, want: collected},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b := newBroker(t, tc.given...)
			b.observing = tc.observing

			assert.Equal(t, append([]string{event.Triage}, tc.woken...), b.deliver(tc.event))

			assert.Equal(t, tc.want, b.findings.Lines(), "each is reported once")
			assert.Equal(t, tc.woken != nil, len(b.Requests(fake.Patch)) > 0)
		})
	}
}

func TestAPingWithLittleDueListsEachKindOnce(t *testing.T) {
	for _, due := range []int{0, event.MaxSubjects} {
		b := newBroker(t, append(manyExpired(due), fixture.Workload("active"))...)
		b.deliver(ping())

		assert.Len(t, b.Requests(fake.List), 2, "pods and Workloads")
		assert.Len(t, b.All(object.WorkloadKind), 1)
		assert.Zero(t, b.record().LastSweep.Stuck, "what is passed on is not stuck")
		assert.False(t, b.record().LastSweep.Completed.IsZero())
	}
}

func TestTriageHandsABacklogOver(t *testing.T) {
	const n = 1000
	for name, listTakes := range map[string]time.Duration{"at once": 0, "from a later request of its own": time.Second} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBroker(t, manyExpired(n)...)
				for i := range n {
					b.Put(fixture.Object(fixture.Workload(fmt.Sprint("active", i))))
				}
				b.Before, b.PageSize = slowly(fake.List, listTakes), 250

				b.deliver(ping())
				for _, w := range b.findings.All() { // these are the events about the patches
					b.deliver(resourceEvent(handler.Updated, expired(w.Name).Released().Annotate(handler.CollectingKey, "true")))
				}

				assert.Len(t, b.All(object.WorkloadKind), n)
				assert.Less(t, len(b.Requests()), n*21/10)
				assert.False(t, b.record().Sweep.Unfinished())
				assert.False(t, b.record().LastSweep.Completed.IsZero())
			})
		})
	}
}

func TestADecisionThatListsEverythingIsHandedOverAsASweep(t *testing.T) {
	b := newBroker(t, fixture.Workload("w").For(fixture.Job("lost")).Reserved())
	for i := range object.PageSize + 1 {
		b.Put(fixture.Object(fixture.PlainPod(fmt.Sprint("p", i))))
	}
	b.handlers = []handler.Handler{orphanworkload.New(policy.Policy{})}

	b.deliver(ping())

	assert.Equal(t, []string{"finish w: OwnerNotFound", "release w: OwnerNotFound"}, b.findings.Lines())
}

func TestTriageWakesNobodyForWhatBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroker(t, expired("w"))
		b.Before = fake.Refuse(fake.Patch, "Workload", fault.Denied)
		for failures := 1; failures <= 3; failures++ {
			assert.Equal(t, []string{event.Triage, workloadgc.Name}, b.deliver(ping()))
			assert.Equal(t, failures, b.record().Refused[fixture.UID("w")].Failures)
			assert.Equal(t, min(failures-1, 1), b.record().LastSweep.Stuck)
			assert.Equal(t, []string{event.Triage}, b.deliver(resourceEvent(handler.Updated, expired("w"))))
			time.Sleep(5 * time.Minute)
		}
	})
}

func TestWhatIsPassedOnTwiceIsStuck(t *testing.T) {
	b := newBroker(t, expired("w"))
	for _, want := range []int{0, 1, 1} {
		config := b.config()
		config.Applier, config.Triage = nil, true
		outcome, err := engine.New(config).Handle(t.Context(), ping())

		require.NoError(t, err)
		require.NotNil(t, outcome.Reply, "no handler ever gets this")
		assert.Equal(t, want, b.record().LastSweep.Stuck)
	}
}

func TestWhichWorkAsksToBeSentAgain(t *testing.T) {
	for name, tc := range map[string]struct {
		event *event.Event
		cause fault.Cause
		retry bool
	}{
		"an event's":                     {resourceEvent(handler.Updated, expired("w")), fault.WebhookDown, true},
		"not a sweep's":                  {ping(), fault.WebhookDown, false},
		"unless the whole cluster fails": {ping(), fault.Unauthorized, true},
	} {
		t.Run(name, func(t *testing.T) {
			in := install(t, expired("w"))
			in.Before = fake.Refuse(fake.Patch, "Workload", tc.cause)
			config := in.config()
			config.Applier, config.Triage = nil, true
			triaged, err := engine.New(config).Handle(t.Context(), tc.event)
			require.NoError(t, err)

			assert.Equal(t, tc.retry, in.send(triaged.Reply).Retry != nil)
		})
	}
}

// patient is an iterative handler that wants to decide a minute after each event.
type patient struct{ iterative }

func (patient) Describe() handler.Description {
	return handler.Description{Name: "patient", Watches: []handler.Watch{{Kind: object.WorkloadKind}}, Iterative: true, TimerHorizon: time.Hour}
}

func (patient) Filter(_ handler.EventType, obj object.Object) (handler.Request, bool) {
	return handler.Request{Subject: obj.Header().Ref(), NotBefore: fixture.Now.Add(time.Minute)}, true
}

func TestAnIterativeHandlerGetsItsTimeAndNothingWhilePaused(t *testing.T) {
	in, e := install(t), resourceEvent(handler.Updated, expired("w"))
	config := in.config()
	config.Handlers = []handler.Handler{patient{}}
	own := engine.New(config)
	config.Applier, config.Triage = nil, true

	triaged, err := engine.New(config).Handle(t.Context(), e)
	require.NoError(t, err)
	_, err = own.Handle(t.Context(), triaged.Reply)
	require.NoError(t, err)
	assert.Equal(t, []time.Time{fixture.Now.Add(time.Minute)}, slices.Collect(maps.Values(maps.Collect(own.Timers()))))

	pause := &state.Pause{ConfigMaps: in.configMaps.Namespace()}
	_, _, err = pause.Set(t.Context(), true)
	require.NoError(t, err)
	config.Brakes = []engine.Brake{pause}
	triaged, err = engine.New(config).Handle(t.Context(), e)
	require.NoError(t, err)
	assert.Nil(t, triaged.Reply)
	assert.Equal(t, []string{"waiting w: Paused"}, in.findings.Lines())
}

func TestTriageHeedsTheBrakesAndSpendsNoBudget(t *testing.T) {
	b := newBroker(t, expired("w"))
	pause := &state.Pause{ConfigMaps: b.configMaps.Namespace()}
	_, _, err := pause.Set(t.Context(), true)
	require.NoError(t, err)
	b.brakes = []engine.Brake{pause}
	assert.Equal(t, []string{event.Triage}, b.deliver(ping()))

	budget := state.Budget{ConfigMaps: b.configMaps.Namespace(), PerHour: 1, Now: time.Now}
	b.brakes = []engine.Brake{&state.Budget{ConfigMaps: budget.ConfigMaps, PerHour: 1, Now: time.Now, ReadOnly: true}}
	assert.Equal(t, []string{event.Triage, workloadgc.Name}, b.deliver(ping()))

	require.Nil(t, budget.Admit(t.Context(), handler.Description{}, handler.Change{Target: fixture.Object(expired("w"))}))
	b.Put(fixture.Object(expired("w")))
	assert.Equal(t, []string{event.Triage}, b.deliver(ping()))
}

func TestTriageOnlyFiltersForAnIterativeHandler(t *testing.T) {
	config := install(t).config()
	config.Handlers, config.Applier, config.Triage = []handler.Handler{iterative{}}, nil, true
	config.Source = fake.New(expired("w"))

	outcome, err := engine.New(config).Handle(t.Context(), ping())

	require.NoError(t, err)
	work, err := event.ParseWork(outcome.Reply)
	require.NoError(t, err)
	assert.Equal(t, []event.HandlerWork{{Name: "iterative", Subjects: []event.Subject{event.SubjectOf(fixture.Object(expired("w")).Header().Ref())}}}, work.Handlers)
}

// A subject reaches Decide without passing Filter, so each handler is asked about objects that are none of its business.
func TestForgedWorkChangesNothing(t *testing.T) {
	job := fixture.Job("x")
	given := []fixture.Builder{
		job, fixture.Pod("x").Group("x", 1).ControlledBy(job), fixture.Workload("x").For(job).Reserved(), expired("x").In("team-b"),
		fixture.PlainPod("ended").Succeeded(), fixture.Other("v1", "Secret", "x"),
	}
	p := policy.Policy{Retention: new(time.Hour)}
	all := append(handlers(), orphanworkload.New(p), orphanpod.New(p), jobrunner.New(p))
	var work event.Work
	for _, name := range handler.Names(all) {
		item := event.HandlerWork{Name: name, Sweep: true}
		for _, obj := range fixture.Objects(given...) {
			item.Subjects = append(item.Subjects, event.SubjectOf(obj.Header().Ref()))
		}
		work.Handlers = append(work.Handlers, item)
	}
	in := install(t, given...)
	config := in.config()
	config.Handlers, config.Scope = all, object.Scope{Namespaces: []string{fixture.Namespace}}

	outcome, err := engine.New(config).Handle(t.Context(), work.Event(fixture.Now))

	require.NoError(t, err)
	assert.Nil(t, outcome.Reply)
	assert.Empty(t, in.Requests(fake.Patch, fake.Delete, fake.Other))
	assert.False(t, slices.ContainsFunc(in.Requests(), func(r fake.Request) bool { return r.Namespace == "team-b" }))
	assert.False(t, slices.ContainsFunc(in.findings.All(), func(f handler.Finding) bool { return f.Cause() == fault.Panicked }))
}
