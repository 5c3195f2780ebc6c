package engine_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestADecisionFollowsTheClockThatItsReadsSet(t *testing.T) {
	const m = time.Minute
	for _, tc := range []struct {
		name string
		// pastExpiry is the time before the first read, and after each. The last one stays.
		pastExpiry []time.Duration
		want       []string
	}{
		{"right", []time.Duration{m}, []string{"delete w: RetentionExpired"}},
		{"fast", []time.Duration{m, -m}, nil},
		{"fast, but it is due anyway", []time.Duration{10 * m, m}, []string{"delete w: RetentionExpired"}},
		{"set back and then forward", []time.Duration{m, -m, m}, []string{"delete w: RetentionExpired"}},
		{"never settling", []time.Duration{m, -m, m, -m, m, -m, m}, []string{"unknown w: ServerError"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New(expired("w"))
			config, findings := cluster.Config(true, handlers()...)
			config.Now = func() time.Time {
				reads := slices.DeleteFunc(cluster.Requests(fake.Get), func(r fake.Request) bool { return r.Kind != object.WorkloadKind })
				return fixture.Now.Add(tc.pastExpiry[min(len(reads), len(tc.pastExpiry)-1)])
			}

			_, err := engine.New(config).Handle(t.Context(), resourceEvent(handler.Updated, expired("w")))

			require.NoError(t, err)
			assert.Equal(t, tc.want, findings.Lines())
		})
	}
}

func TestASweepGoesOnWhileSomeOfItIsServed(t *testing.T) {
	for _, tc := range []struct {
		name      string
		perSecond int64
		remaining int
	}{{"one a second", 1, 0}, {"none", 0, 40}} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster, began := fake.New(manyExpired(40)...), time.Now()
				var served atomic.Int64
				cluster.Before = func(r fake.Request) error {
					if r.Verb != fake.Delete || served.Add(1) <= tc.perSecond*int64(time.Since(began)/time.Second) {
						return nil
					}
					served.Add(-1)
					return &fault.Error{Cause: fault.Throttled, Message: "later", RetryAfter: time.Second}
				}

				_, outcome := cluster.Sweep(t.Context(), true, handlers()...)

				assert.Len(t, cluster.All(object.WorkloadKind), tc.remaining)
				assert.Equal(t, tc.remaining > 0, outcome.Err != nil)
			})
		})
	}
}

// iterative sweeps Workloads, and builds each plan on the last.
type iterative struct{ scripted }

func (iterative) Describe() handler.Description {
	return handler.Description{Name: "iterative", Sweeps: []schema.GroupKind{object.WorkloadKind}, Iterative: true, ExemptFrom: handler.Holds}
}

func TestAPreviewOfAnIterativeHandlerOutlastsThrottling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, throttled := fake.New(expired("w")), true
		findings, _ := cluster.Sweep(t.Context(), false, iterative{func(context.Context, handler.Reader) (plan handler.Plan) {
			if !throttled {
				return deleting(cluster)
			}
			throttled = false
			plan.Unread(fixture.Object(expired("w")), fault.New(fault.Throttled, "later"))
			return plan
		}})

		assert.Equal(t, []string{"planned"}, outcomes(findings.All()))
	})
}

func TestMidSweep(t *testing.T) {
	for _, tc := range []struct {
		name      string
		stored    state.Sweep
		stateless bool
		want      bool
	}{
		{name: "none is under way"},
		{name: "one handler's is", stored: state.Sweep{Began: fixture.Now}, want: true},
		{name: "no state is kept", stored: state.Sweep{Began: fixture.Now}, stateless: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			config := install(t).config()
			config.State.Update(t.Context(), workloadgc.Name, func(r *state.Record) { r.Sweep = tc.stored })
			if tc.stateless {
				config.State = nil
			}

			assert.Equal(t, tc.want, engine.New(config).MidSweep(t.Context()))
		})
	}
}
