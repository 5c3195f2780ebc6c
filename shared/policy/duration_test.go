package policy_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/test/property"
)

const day = 24 * time.Hour

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "0d": 0, "90s": 90 * time.Second, "500ms": time.Second / 2, "36h": 36 * time.Hour,
		"7d": 7 * day, "7D\r\n": 7 * day, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "0.7d": 1008 * time.Minute,
	} {
		got, err := policy.ParseDuration(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for says, texts := range map[string][]string{
		"is not a duration": {"", "7", "d", "-1s", "-1d", "1d-1h", "1h1d", "1d1d", "1w", "1,5d", "7 days", "1e3d"},
		"is ambiguous":      {"1M", "1d1M"},
		"is too long":       {"106752d", "106751d24h", strings.Repeat("9", 400) + "d"},
	} {
		for _, text := range texts {
			_, err := policy.ParseDuration(text)
			assert.ErrorContains(t, err, says, text)
		}
	}
}

func TestFormatting(t *testing.T) {
	for d, want := range map[time.Duration][2]string{
		0:                     {"0s", "0s"},
		90*time.Second + 1:    {"1m30s", "90s"},
		7*day + time.Minute:   {"7d1m", "7d"},
		30*day + 12*time.Hour: {"30d12h", "30d"},
	} {
		assert.Equal(t, want, [2]string{policy.FormatDuration(d), policy.FormatAge(d)})
	}
}

func TestDurationsRoundTrip(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		d := time.Duration(rapid.Int64Range(0, int64(290*365*day)).Draw(t, "d"))
		for text, want := range map[string]time.Duration{d.String(): d, policy.FormatDuration(d): d.Truncate(time.Second)} {
			got, err := policy.ParseDuration(text)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
	})
}

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"7d", "1.5d12h", "106751d23h", "-1s", "1M"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := policy.ParseDuration(text)
		if err != nil {
			return
		}
		again, err := policy.ParseDuration(policy.FormatDuration(d))
		require.NoError(t, err)
		require.GreaterOrEqual(t, d, time.Duration(0))
		require.Equal(t, d.Truncate(time.Second), again)
	})
}
