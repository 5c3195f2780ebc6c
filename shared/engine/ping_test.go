package engine_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// installation gives every event to a new process, as if the last had been killed. Its clock is the test's.
type installation struct {
	*fake.Cluster
	t          *testing.T
	configMaps fake.ConfigMaps
	findings   fake.Findings
	began      time.Time
	observing  bool
}

func install(t *testing.T, given ...fixture.Builder) *installation {
	return &installation{Cluster: fake.New(given...), t: t, began: time.Now()}
}

func (in *installation) config() engine.Config {
	config, _ := in.Config(!in.observing, handlers()...)
	config.Now = func() time.Time { return fixture.Now.Add(time.Since(in.began)) }
	config.State, config.SweepDeadline, config.Report = in.configMaps.Store(config), 2*time.Second, in.findings.Report
	return config
}

func (in *installation) send(e *event.Event) engine.Outcome {
	outcome, err := engine.New(in.config()).Handle(in.t.Context(), e)
	assert.NoError(in.t, err)
	return outcome
}

func (in *installation) record() state.Record {
	return in.config().State.Load(in.t.Context(), workloadgc.Name)
}

func ping() *event.Event { return new(event.New(event.PingType, "test", fixture.Now)) }

func slowly(verb fake.Verb, takes time.Duration) func(fake.Request) error {
	return func(r fake.Request) error {
		if r.Verb == verb {
			time.Sleep(takes)
		}
		return nil
	}
}

func TestAFailingClusterBacksTheHandlerOff(t *testing.T) {
	for name, e := range map[string]*event.Event{"events": resourceEvent(handler.Updated, expired("w")), "pings": ping()} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				in := install(t, expired("w"))
				in.Before = fake.Refuse(fake.Patch, "Workload", fault.Unauthorized)
				for attempt, delay := range []time.Duration{10 * time.Second, 20 * time.Second, 40 * time.Second} {
					wait := in.send(e).Retry.RetryAfter
					assert.GreaterOrEqual(t, wait, delay)
					time.Sleep(wait - time.Second)
					assert.Equal(t, time.Second, in.send(e).Retry.RetryAfter)
					assert.Len(t, in.Requests(fake.Patch), attempt+1)
					time.Sleep(time.Second)
				}
				in.Before = nil
				assert.Nil(t, in.send(e).Retry)
				assert.Empty(t, in.All(object.WorkloadKind))
				assert.Zero(t, in.record().Backoff)
			})
		})
	}
}

func TestARefusedObjectBacksOffAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := install(t, expired("refused"))
		in.Before = fake.Refuse(fake.Patch, "Workload", fault.Denied)
		assert.Nil(t, in.send(ping()).Retry)

		in.Before = nil
		in.Put(fixture.Object(expired("other")))
		assert.Nil(t, in.send(ping()).Retry)
		assert.Equal(t, []string{"blocked refused: AdmissionDenied", "blocked refused: AdmissionDenied", "delete other: RetentionExpired"}, in.findings.Lines())
		assert.Equal(t, state.Summary{Completed: fixture.Now, Stuck: 1, OldestStuck: fixture.Ago(time.Hour)}, in.record().LastSweep)

		time.Sleep(13 * time.Second)
		in.send(ping())
		assert.Empty(t, in.All(object.WorkloadKind))
		assert.Empty(t, in.record().Refused)
	})
}

func TestAHealthyEventWritesNoState(t *testing.T) {
	in := install(t, expired("w"))
	in.send(resourceEvent(handler.Updated, expired("w")))
	assert.Empty(t, in.All(object.WorkloadKind))
	assert.Zero(t, in.configMaps.Writes())
}

func TestALongSweepReachesItsEnd(t *testing.T) {
	const n = 1500
	follow := func(_ *installation, reply *event.Event) *event.Event { return reply }
	for _, tc := range []struct {
		name   string
		before func(fake.Request) error
		next   func(*installation, *event.Event) *event.Event
	}{
		{"by its replies", slowly(fake.Delete, 200*time.Millisecond), follow},
		{"by pings, when every reply is lost", slowly(fake.Delete, 200*time.Millisecond), func(*installation, *event.Event) *event.Event { return ping() }},
		{"when one page takes longer than the deadline", slowly(fake.List, 3*time.Second), func(*installation, *event.Event) *event.Event { return ping() }},
		{"when its state is lost", slowly(fake.Delete, 200*time.Millisecond), func(in *installation, _ *event.Event) *event.Event {
			in.configMaps.Lose()
			return ping()
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				in := install(t, manyExpired(n)...)
				in.Before, in.PageSize = tc.before, 100
				requests := 1
				for outcome := in.send(ping()); outcome.Reply != nil; requests++ {
					require.Less(t, requests, n/20, "the sweep crawls")
					outcome = in.send(tc.next(in, outcome.Reply))
				}
				assert.Greater(t, requests, 5)
				assert.Len(t, in.Requests(fake.Delete), n)
				assert.Empty(t, in.All(object.WorkloadKind))
				assert.False(t, in.record().Sweep.Unfinished())
			})
		})
	}
}

func TestAnObserverSeesEachObjectOnceAcrossRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := install(t)
		in.send(ping()) // makes the ConfigMaps, as the chart does
		for i := range 900 {
			in.Put(fixture.Object(expired(fmt.Sprint("w", i)).In([]string{"a", "a-b", "b"}[i%3])))
		}
		in.observing, in.Before, in.PageSize = true, slowly(fake.List, 300*time.Millisecond), 20
		for e := ping(); e != nil; {
			e = in.send(e).Reply
		}
		assert.Len(t, in.findings.All(), 900)
	})
}

func TestAnExpiredTokenKeepsThePlace(t *testing.T) {
	in := install(t, manyExpired(10)...)
	in.config().State.Update(t.Context(), workloadgc.Name, func(r *state.Record) {
		r.Sweep = state.Sweep{Began: fixture.Now, Cursor: state.Cursor{Kind: "Workload", After: "team-a/w00005", Token: "old"}}
	})
	in.Before = func(r fake.Request) error {
		if r.Verb == fake.List && len(in.Requests(fake.List)) == 1 {
			return fault.New(fault.Expired, "too old")
		}
		return nil
	}
	assert.False(t, in.send(new(event.New(event.ContinueType, "test", fixture.Now))).Failed)
	assert.Len(t, in.All(object.WorkloadKind), 6)
}

func TestOverlappingPingsShareOneSweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := install(t, manyExpired(5)...)
		in.Before = slowly(fake.List, 40*time.Second) // longer than a claim lasts unless it is renewed
		var pings sync.WaitGroup
		pings.Go(func() { in.send(ping()) })
		for range 3 {
			time.Sleep(12 * time.Second)
			assert.NotZero(t, in.send(ping()).Busy)
		}
		pings.Wait()
		assert.Len(t, in.Requests(fake.List), 1)
	})
}

func TestADeadHoldersSweepIsTakenOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := install(t, expired("w"))
		in.config().State.Update(context.Background(), workloadgc.Name, func(r *state.Record) {
			r.Sweep = state.Sweep{Began: fixture.Now, Holder: "dead", HeldUntil: fixture.Now.Add(15 * time.Second)}
		})
		in.send(ping())
		assert.Len(t, in.All(object.WorkloadKind), 1)
		time.Sleep(15 * time.Second)
		in.send(ping())
		assert.Empty(t, in.All(object.WorkloadKind))
	})
}

func TestReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := install(t, manyExpired(500)...)
		in.Before = slowly(fake.Delete, time.Second)
		in.send(new(event.New(event.ContinueType, "test", fixture.Now)))
		assert.Empty(t, in.Requests(), "a reply never starts a sweep")

		reply := in.send(ping()).Reply
		assert.Equal(t, "1", event.Extension(reply, "hop"))
		reply.SetExtension("hop", engine.MaxHops)
		assert.Nil(t, in.send(reply).Reply)
		assert.True(t, in.record().Sweep.Unfinished())
	})
}

func TestANarrowFailureBacksOffNothingElse(t *testing.T) {
	owner := fixture.Other("example.com/v1", "Run", "run")
	for name, refuse := range map[string]func(fake.Request) error{
		"a dead webhook":         fake.Refuse(fake.Patch, "Workload", fault.WebhookDown),
		"an owner's API is away": fake.Refuse(fake.Get, "Run", fault.ServerError),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				failing, healthy := expired("failing").For(owner), expired("healthy").Released()
				in := install(t, failing)
				in.Before = refuse
				for _, delay := range []time.Duration{10 * time.Second, 20 * time.Second} {
					wait := in.send(resourceEvent(handler.Updated, failing)).Retry.RetryAfter
					assert.GreaterOrEqual(t, wait, delay)
					in.Put(fixture.Object(healthy))
					assert.Nil(t, in.send(resourceEvent(handler.Updated, healthy)).Retry)
					assert.Len(t, in.All(object.WorkloadKind), 1)
					time.Sleep(wait)
				}
				swept := in.send(ping())
				assert.Nil(t, swept.Retry)
				assert.GreaterOrEqual(t, swept.SweepAgainIn, 40*time.Second)
			})
		})
	}
}

func TestASlowNamespaceGoesLast(t *testing.T) {
	for _, tc := range []struct {
		name    string
		failure error
		left    int
	}{{"its webhook answers in the end", nil, 0}, {"its webhook times out", fault.New(fault.WebhookDown, "timed out"), 600}} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				in := install(t, append(manyExpired(600), expired("healthy").In("team-b"))...)
				var healthyAt time.Duration
				in.Before = func(r fake.Request) error {
					if r.Verb == fake.Patch && r.Name != "healthy" {
						time.Sleep(3 * time.Second)
						return tc.failure
					}
					if r.Verb == fake.Delete && r.Name == "healthy" {
						healthyAt = time.Since(in.began)
					}
					return nil
				}
				config := in.config()
				config.SweepDeadline = time.Minute
				d := engine.New(config)
				for e := ping(); e != nil; {
					outcome, _ := d.Handle(t.Context(), e)
					e = outcome.Reply
				}
				assert.Equal(t, time.Second, healthyAt)
				assert.Len(t, in.All(object.WorkloadKind), tc.left)
			})
		})
	}
}

// panicky panics about the Workload named "bad".
type panicky struct {
	handler.Handler
	inNotice bool
}

func (p panicky) Filter(how handler.EventType, obj object.Object) (handler.Request, bool) {
	if p.inNotice && obj.Header().Name == "bad" {
		panic(fixture.Secret)
	}
	return p.Handler.Filter(how, obj)
}

func (p panicky) Decide(ctx context.Context, reader handler.Reader, subject object.Ref, now time.Time) (handler.Plan, error) {
	if !p.inNotice && subject.Name == "bad" {
		panic(fixture.Secret)
	}
	return p.Handler.Decide(ctx, reader, subject, now)
}

func TestAPanicCostsOneObject(t *testing.T) {
	for _, inNotice := range []bool{true, false} {
		in := install(t, expired("bad"), expired("good"))
		config := in.config()
		config.Handlers = []handler.Handler{panicky{handlers()[2], inNotice}}

		outcome, _ := engine.New(config).Handle(t.Context(), ping())

		assert.True(t, outcome.Failed)
		assert.Equal(t, []string{"delete good: RetentionExpired", "unknown bad: HandlerPanicked"}, in.findings.Lines())
		assert.False(t, in.record().Sweep.Unfinished())
		for _, f := range in.findings.All() {
			assert.NotContains(t, f.Message, fixture.Secret)
		}
	}
}

func TestPostponedWorkOutlastsTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := fixture.Job("j")
		in := install(t, job, fixture.Slice("a", job).Reserved(), fixture.Slice("b", job).Replaces("a").Replaced(), fixture.Slice("c", job).Replaces("b").Reserved())
		in.Before = slowly(fake.Patch, 5*time.Second)

		for e := ping(); e != nil; {
			e = in.send(e).Reply
		}

		assert.Equal(t, []string{"delete b: RetentionExpired", "finish a: WorkloadSliceReplaced"}, in.findings.Lines())
	})
}
