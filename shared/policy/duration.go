// Package policy holds what users decide about how long things are kept.
package policy

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

const day = 24 * time.Hour

var leadingDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(\d.*)?$`)

// ParseDuration reads a duration that is not negative, in Go's form with days added: 90s, 36h, 7d, 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	invalid := fmt.Errorf("%.40q is not a duration: use a number and a unit (s, m, h or d), such as 90m or 7d", text)
	rest := strings.TrimSpace(text)
	// Other tools read a capital M as months, and minutes would delete far too early.
	if strings.Contains(rest, "M") {
		return 0, fmt.Errorf("%.40q is ambiguous: write m for minutes, or count months in days (30d)", text)
	}
	rest = strings.ToLower(rest)

	var days float64
	if m := leadingDays.FindStringSubmatch(rest); m != nil {
		days, _ = strconv.ParseFloat(m[1], 64) // overflow gives +Inf, which is refused below
		if rest = m[2]; rest == "" {
			rest = "0"
		}
	}
	remainder, err := time.ParseDuration(rest)
	if err != nil || remainder < 0 {
		return 0, invalid
	}
	if days*float64(day)+float64(remainder) >= math.MaxInt64 {
		return 0, fmt.Errorf("%.40q is too long: the most is 290 years", text)
	}
	return time.Duration(math.Round(days*float64(day))) + remainder, nil
}

// FormatDuration writes a duration in whole seconds, in a form that ParseDuration reads.
func FormatDuration(d time.Duration) string {
	var text strings.Builder
	for _, unit := range []struct {
		size   time.Duration
		suffix string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}} {
		if d >= unit.size {
			fmt.Fprintf(&text, "%d%s", d/unit.size, unit.suffix)
			d %= unit.size
		}
	}
	if text.Len() == 0 {
		return "0s"
	}
	return text.String()
}

// FormatAge rounds a duration the way that kubectl shows ages.
func FormatAge(d time.Duration) string { return duration.HumanDuration(d) }
