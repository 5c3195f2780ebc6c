package report

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/epilog-k8s/epilog/shared/handler"
)

// maxWidth fits any kind and name, and keeps one endless cell from padding every other row.
const maxWidth = 320

type column struct {
	name string
	// usualWidth keeps a table that is printed row by row from shifting.
	usualWidth int
	value      func(handler.Finding) string
}

var (
	timeColumn  = column{"TIME", 20, func(f handler.Finding) string { return f.Time.Format(time.RFC3339) }}
	eventColumn = column{"EVENT", 36, func(f handler.Finding) string { return f.Event }}
	// The first two order a table that is printed in blocks.
	findingColumns = []column{
		{"NAMESPACE", 12, func(f handler.Finding) string { return f.Namespace }},
		{"OBJECT", 32, func(f handler.Finding) string { return strings.ToLower(f.Kind) + "/" + f.Name }},
		{"HANDLER", 14, func(f handler.Finding) string { return f.Handler }},
		{"ACTION", 7, func(f handler.Finding) string { return string(f.Action) }},
		{"STATE", 7, func(f handler.Finding) string { return string(f.State) }},
		{"REASON", 21, func(f handler.Finding) string { return f.Reason }},
		{"MESSAGE", 0, func(f handler.Finding) string { return f.Message }},
	}
	timelineColumns = slices.Concat([]column{timeColumn}, findingColumns[:6], []column{eventColumn}, findingColumns[6:])
)

// table aligns rows a block at a time, so that its memory does not grow with the findings.
type table struct {
	columns   []column
	blockSize int
	sorted    bool
	rows      [][]string
	widths    []int // nil until the header has been printed
}

// add returns the text of the block if the finding completes one.
func (t *table) add(f handler.Finding) []byte {
	row := make([]string, len(t.columns))
	for i, c := range t.columns {
		row[i] = Printable(c.value(f))
	}
	if t.rows = append(t.rows, row); len(t.rows) < t.blockSize {
		return nil
	}
	return t.flush()
}

func (t *table) flush() []byte {
	if len(t.rows) == 0 {
		return nil
	}
	if t.sorted {
		slices.SortStableFunc(t.rows, func(a, b []string) int { return slices.Compare(a[:2], b[:2]) })
	}
	if t.widths == nil {
		t.begin()
	}
	for _, row := range t.rows {
		for i, cell := range row {
			t.widths[i] = max(t.widths[i], min(utf8.RuneCountInString(cell), maxWidth))
		}
	}
	var text []byte
	for _, row := range t.rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			text = append(text, cell...)
			text = append(text, strings.Repeat(" ", max(t.widths[i]-utf8.RuneCountInString(cell), 0)+2)...)
		}
		text = append(append(text, row[last]...), '\n')
	}
	t.rows = t.rows[:0]
	return text
}

func (t *table) begin() {
	header := make([]string, len(t.columns))
	t.widths = make([]int, len(t.columns))
	for i, c := range t.columns {
		if header[i] = c.name; t.blockSize == 1 {
			t.widths[i] = c.usualWidth
		}
	}
	t.rows = slices.Insert(t.rows, 0, header)
}

// Printable escapes what a terminal would act on instead of showing.
func Printable(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}
