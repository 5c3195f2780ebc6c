package state_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

var down = fault.New(fault.WebhookDown, "down")

func TestBackoffDoublesWithUpwardJitter(t *testing.T) {
	var b state.Backoff
	now := fixture.Now
	for i, seconds := range []int{10, 20, 40, 80, 160, 320, 600, 600, 600, 600, 600, 600, 600} {
		b = b.After(down, now)
		assert.GreaterOrEqual(t, b.Until.Sub(now), time.Duration(seconds)*time.Second, "failure %d", i+1)
		assert.LessOrEqual(t, b.Until.Sub(now), time.Duration(seconds)*1200*time.Millisecond, "failure %d", i+1)
		assert.Equal(t, b, b.After(down, now.Add(time.Second)), "work that was under way is the same failure")
		assert.NotNil(t, b.Holds(b.Until.Add(-time.Nanosecond)))
		assert.Nil(t, b.Holds(b.Until))
		now = b.Until
	}
}

func TestRetryAfter(t *testing.T) {
	for _, tc := range []struct{ asked, want time.Duration }{{90 * time.Second, 90 * time.Second}, {1000 * time.Hour, time.Hour}} {
		b := state.Backoff{}.After(&fault.Error{Cause: fault.Throttled, RetryAfter: tc.asked}, fixture.Now)
		assert.Equal(t, tc.want, b.Holds(fixture.Now).RetryAfter)
	}
	assert.Nil(t, state.Backoff{Until: fixture.Now.AddDate(1, 0, 0)}.Holds(fixture.Now), "a wrong clock must not stop a handler for a year")
}

func newStore(configMaps *fake.ConfigMaps, apply bool) *state.Store {
	config, _ := fake.New().Config(apply)
	return configMaps.Store(config)
}

func fail(r *state.Record) { r.Backoff.Failures++ }

func put(t *testing.T, configMaps *fake.ConfigMaps, key, text string) {
	t.Helper()
	require.NoError(t, configMaps.Namespace().Update(t.Context(), "epilog-h", true, func(stored *corev1.ConfigMap) (bool, error) {
		stored.Data[key] = text
		return true, nil
	}))
}

func stored(t *testing.T, configMaps *fake.ConfigMaps) map[string]string {
	t.Helper()
	configMap, err := configMaps.Namespace().Read(t.Context(), "epilog-h")
	require.NoError(t, err)
	return configMap.Data
}

func TestRefusedObjectsTakeBoundedSpace(t *testing.T) {
	configMaps := &fake.ConfigMaps{}
	record := newStore(configMaps, true).Update(t.Context(), "h", func(r *state.Record) {
		for i := range 1000 {
			r.Refuse(types.UID(fmt.Sprintf("%036d", i)), fault.New(fault.Denied, "%s", strings.Repeat("no ", 1000)), fixture.Now)
		}
	})
	assert.Len(t, record.Refused, state.MaxRefused)
	assert.Less(t, len(stored(t, configMaps)["apply.all"]), 40<<10)
}

func TestWhatIsStored(t *testing.T) {
	const format1 = `{"format":1,"updated":"2026-06-01T11:00:00Z","backoff":{"failures":3,"until":"2026-06-01T11:01:00Z","cause":"Throttled","message":"m"},` +
		`"sweep":{"began":"2026-06-01T10:59:00Z","place":{"kind":"Workload","after":"a/b","token":"t"}},"totals":{"k":2}}`
	for _, tc := range []struct {
		name, text  string
		failures    int
		overwritten bool
	}{
		{"format 1", format1, 4, true},
		{"damage", `{"format":1,"backoff":[`, 1, true},
		{"a later release's", `{"format":2,"backoff":"new"}`, 1, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			configMaps := &fake.ConfigMaps{}
			put(t, configMaps, "apply.all", tc.text)
			k := newStore(configMaps, true)
			k.Update(t.Context(), "h", fail)
			assert.Equal(t, tc.failures, k.Load(t.Context(), "h").Backoff.Failures)
			assert.Equal(t, tc.overwritten, stored(t, configMaps)["apply.all"] != tc.text)
		})
	}
}

func TestReplicasLoseNoUpdate(t *testing.T) {
	configMaps := &fake.ConfigMaps{}
	var replicas sync.WaitGroup
	for range 3 {
		k := newStore(configMaps, true)
		replicas.Go(func() {
			for range 20 {
				k.Update(t.Context(), "h", fail)
			}
		})
	}
	replicas.Wait()
	assert.Equal(t, 60, newStore(configMaps, true).Load(t.Context(), "h").Backoff.Failures)
}

func TestAProcessKeepsWhatTheClusterWillNot(t *testing.T) {
	configMaps := &fake.ConfigMaps{WriteError: fault.New(fault.Forbidden, "no")}
	k := newStore(configMaps, true)
	k.Update(t.Context(), "h", fail)
	k.Update(t.Context(), "h", func(*state.Record) {})
	assert.Equal(t, 1, k.Load(t.Context(), "h").Backoff.Failures)

	configMaps.WriteError = nil
	k.Update(t.Context(), "h", fail)
	assert.Equal(t, 2, newStore(configMaps, true).Load(t.Context(), "h").Backoff.Failures)
}

func TestInstallationsKeepApart(t *testing.T) {
	configMaps := &fake.ConfigMaps{}
	newStore(configMaps, false).Update(t.Context(), "h", fail)
	assert.Zero(t, configMaps.Writes(), "an observer creates nothing")

	put(t, configMaps, "apply.abandoned", `{"format":1,"updated":"2026-01-01T00:00:00Z"}`)
	limited := newStore(configMaps, true)
	limited.Scope = object.Scope{Namespaces: []string{"a"}}
	for _, k := range []*state.Store{newStore(configMaps, true), newStore(configMaps, false), limited} {
		assert.Equal(t, 1, k.Update(t.Context(), "h", fail).Backoff.Failures)
	}
	assert.Len(t, stored(t, configMaps), 3)
}

func TestAFailedFirstReadErasesNothing(t *testing.T) {
	configMaps := &fake.ConfigMaps{}
	put(t, configMaps, "apply.all", `{"format":1,"updated":"2026-06-01T11:00:00Z","totals":{"k":2}}`)
	k := newStore(configMaps, true)

	configMaps.ReadError = fault.New(fault.Unreachable, "away")
	k.Update(t.Context(), "h", fail)
	configMaps.ReadError = nil
	k.Update(t.Context(), "h", fail)

	assert.Equal(t, map[string]float64{"k": 2}, newStore(configMaps, true).Load(t.Context(), "h").Totals)
}
