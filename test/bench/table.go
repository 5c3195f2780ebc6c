package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// sprintf is fmt.Sprintf with thousands separators.
func sprintf(format string, args ...any) string {
	return message.NewPrinter(language.English).Sprintf(format, args...)
}

// row is one figure, with a sample from each round.
type row struct {
	measurement, what string
	samples           []float64
	unit              unit
	target            target
}

type figure struct {
	value float64
	unit  unit
}

// unit is the format of a value.
type unit string

const (
	count         unit = "%.0f"
	each          unit = "%.2f each"
	times         unit = "%.2fx"
	perSecond     unit = "%.0f/s"
	finePerSecond unit = "%.1f/s"
	seconds       unit = "%.2f s"
	millis        unit = "%.1f ms"
	mebibytes     unit = "%.1f MiB"
	megabytes     unit = "%.2f MB"
)

// target is a limit on a figure, in the figure's unit.
type target struct {
	relation string
	limit    float64
	met      func(value float64) bool
}

var noTarget target

func under(limit float64) target {
	return target{"<", limit, func(value float64) bool { return value < limit }}
}

func atMost(limit float64) target {
	return target{"<=", limit, func(value float64) bool { return value <= limit }}
}

func atLeast(limit float64) target {
	return target{">=", limit, func(value float64) bool { return value >= limit }}
}

func (r row) verdict() (target, met string) {
	if r.target.met == nil {
		return "-", "-"
	}
	target = r.target.relation + " " + sprintf(string(r.unit), r.target.limit)
	if r.target.met(median(r.samples)) {
		return target, "yes"
	}
	return target, "NO"
}

func (r row) spread() string {
	if len(r.samples) == 1 {
		return "-"
	}
	number := string(r.unit[:len("%.0f")])
	return sprintf(number+" to "+number+" in %d", slices.Min(r.samples), slices.Max(r.samples), len(r.samples))
}

func printTable(out io.Writer, rows []row, setting string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tWHAT\tMEDIAN\tSPREAD\tTARGET\tMET")
	for _, r := range rows {
		target, met := r.verdict()
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", r.measurement, r.what, sprintf(string(r.unit), median(r.samples)), r.spread(), target, met)
	}
	fmt.Fprintf(table, "\n%s\n", setting)
	return table.Flush()
}

// percentile returns the sample at the nearest rank.
func percentile(samples []float64, p float64) float64 {
	rank := int(math.Ceil(p * float64(len(samples)) / 100))
	return slices.Sorted(slices.Values(samples))[rank-1]
}

func median(samples []float64) float64 { return percentile(samples, 50) }
