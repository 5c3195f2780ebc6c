package embedded_test

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/cluster"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/sources/embedded"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

const sweepEvery = 5 * time.Minute

// watched is a cluster whose one watch the test speaks for.
type watched struct {
	*fake.Cluster
	changes  chan fixture.Builder
	breaks   chan error
	refusing atomic.Bool
	state    *state.Store
}

func (*watched) Host() string { return "https://cluster.invalid" }

func (*watched) SkipToNow(_ context.Context, feed *cluster.Feed) error {
	feed.Revision = "1"
	return nil
}

func (w *watched) Watch(ctx context.Context, feed *cluster.Feed, notify func(cluster.Notification)) error {
	for {
		select {
		case b := <-w.changes:
			head := fixture.Object(b).Header()
			feed.Revision += "1"
			notify(cluster.Notification{Type: watch.Modified, Object: fixture.JSON(b), APIVersion: head.APIVersion, Ref: head.Ref()})
		case err := <-w.breaks:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

func (w *watched) add(b fixture.Builder) { w.Put(fixture.Object(b)) }

func (w *watched) announce(b fixture.Builder) {
	w.add(b)
	w.changes <- b
}

// leaveSweep stores a sweep that another process has taken past every Workload, and holds for that long.
func (w *watched) leaveSweep(heldFor time.Duration) {
	w.state.Update(context.Background(), workloadgc.Name, func(r *state.Record) {
		r.Sweep = state.Sweep{Began: fixture.Now, Cursor: state.Cursor{Kind: "Workload", After: "z/z"}, Holder: "other", HeldUntil: fixture.Now.Add(heldFor)}
	})
}

func TestWhenAWorkloadIsCollected(t *testing.T) {
	expired := fixture.Workload("w").Finished("Succeeded")
	for _, tc := range []struct {
		name             string
		happens          func(*watched)
		earliest, latest time.Duration
	}{
		{"at once on its event", func(w *watched) { w.announce(expired) }, 0, 0},
		{"by a timer, when it expires between sweeps",
			func(w *watched) {
				w.announce(fixture.Workload("w").FinishedAt("Succeeded", fixture.Ago(59*time.Minute)))
			}, time.Minute, time.Minute},
		{"by the next sweep, when its event never comes", func(w *watched) { w.add(expired) }, sweepEvery, sweepEvery},
		{"by a sweep out of turn, when the watch loses its place", func(w *watched) {
			w.add(expired)
			w.breaks <- fault.New(fault.Expired, "too old")
		}, 0, time.Second},
		{"by a whole sweep, when the watch loses its place after a sweep was cut short", func(w *watched) {
			w.leaveSweep(0)
			w.add(expired)
			w.breaks <- fault.New(fault.Expired, "too old")
		}, 0, time.Second},
		{"by a whole sweep, when the watch loses its place while a dead process holds the sweep", func(w *watched) {
			w.leaveSweep(15 * time.Second)
			w.add(expired)
			w.breaks <- fault.New(fault.Expired, "too old")
		}, 15 * time.Second, 16 * time.Second},
		{"by its event, after the watch broke", func(w *watched) {
			w.breaks <- fault.New(fault.Unreachable, "restarting")
			w.announce(expired)
		}, 0, time.Second},
		{"promptly, however often a working watch is dropped", func(w *watched) {
			for range 10 {
				w.announce(fixture.Workload("w"))
				w.breaks <- nil
			}
			w.announce(expired)
		}, 0, 2 * time.Second},
		{"after the backoff, when the first try fails", func(w *watched) {
			w.refusing.Store(true)
			w.announce(expired)
			synctest.Wait()
			w.refusing.Store(false)
		}, 10 * time.Second, 13 * time.Second},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, began := &watched{Cluster: fake.New(), changes: make(chan fixture.Builder), breaks: make(chan error)}, time.Now()
				w.Before = func(r fake.Request) error {
					if r.Verb == fake.Patch && w.refusing.Load() {
						return fault.New(fault.WebhookDown, "down")
					}
					return nil
				}
				config, findings := w.Config(true, workloadgc.New(policy.Policy{Retention: new(time.Hour)}))
				config.Now = func() time.Time { return fixture.Now.Add(time.Since(began)) }
				config.State, config.SweepDeadline, config.TimerHorizon = new(fake.ConfigMaps).Store(config), time.Minute, sweepEvery
				w.state = config.State
				source := embedded.Source{Cluster: w, Engine: engine.New(config), SweepEvery: sweepEvery, Log: slog.New(slog.DiscardHandler)}
				require.NoError(t, source.Open(t.Context()))

				ctx, stop := context.WithCancel(t.Context())
				var running sync.WaitGroup
				running.Go(func() { source.Run(ctx) })
				synctest.Wait()
				tc.happens(w)
				time.Sleep(2 * sweepEvery)
				stop()
				running.Wait()

				require.Empty(t, w.All(object.WorkloadKind))
				all := findings.All()
				assert.WithinRange(t, all[len(all)-1].Time, fixture.Now.Add(tc.earliest), fixture.Now.Add(tc.latest))
			})
		})
	}
}
