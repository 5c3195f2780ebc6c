package state_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/test/fake"
)

func pausedWith(t *testing.T, value string) state.ConfigMaps {
	t.Helper()
	configMaps := new(fake.ConfigMaps).Namespace()
	require.NoError(t, configMaps.Update(t.Context(), state.PauseObject, true, func(stored *corev1.ConfigMap) (bool, error) {
		stored.Data["paused"] = value
		return true, nil
	}))
	return configMaps
}

func TestAStoredPauseStopsTheHandlersThatItNames(t *testing.T) {
	all := []string{"workloadgc", "jobrunner"}
	for value, want := range map[string][]string{
		"false":                     nil,
		"true":                      all,
		"":                          all,
		"workloadgc":                all,
		"only ":                     all,
		"only Workload GC":          all,
		"only workloadgc":           {"workloadgc"},
		"only jobrunner,workloadgc": all,
		"only gpu-lease2":           nil,
		"except jobrunner":          {"workloadgc"},
	} {
		paused, err := (&state.Pause{ConfigMaps: pausedWith(t, value)}).Paused(t.Context())
		require.NoError(t, err)
		var stopped []string
		for _, handler := range all {
			if paused.Stops(handler) {
				stopped = append(stopped, handler)
			}
		}
		assert.Equal(t, want, stopped, "%q", value)
	}
}

func TestPausingAndResumingSomeHandlers(t *testing.T) {
	for _, row := range []struct{ before, command, after string }{
		{"false", "pause b a", "only a,b"},
		{"only a", "pause b", "only a,b"},
		{"only a", "pause a", "only a"},
		{"only a", "pause", "true"},
		{"true", "pause a", "true"},
		{"true", "resume a", "except a"},
		{"except a", "resume b", "except a,b"},
		{"except a", "pause a", "true"},
		{"only a,b", "resume a", "only b"},
		{"only a", "resume b", "only a"},
		{"only a", "resume a", ""},
		{"except a", "resume", ""},
	} {
		configMaps, words := pausedWith(t, row.before), strings.Fields(row.command)

		_, changed, err := (&state.Pause{ConfigMaps: configMaps}).Set(t.Context(), words[0] == "pause", words[1:]...)

		require.NoError(t, err)
		stored, err := configMaps.Read(t.Context(), state.PauseObject)
		require.NoError(t, err)
		value, set := stored.Data["paused"]
		assert.Equal(t, row.after, value, row)
		assert.Equal(t, row.after != "", set, row)
		assert.Equal(t, row.before != row.after, changed, row)
	}
}
