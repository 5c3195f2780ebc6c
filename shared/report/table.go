package report

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/epilog-k8s/epilog/shared/plan"
)

type row [7]string

var (
	header = row{"NAMESPACE", "OBJECT", "HANDLER", "ACTION", "STATE", "REASON", "MESSAGE"}
	// usualWidths keep a table that is printed row by row from shifting.
	usualWidths = [len(header)]int{12, 32, 14, 7, 7, 21}
)

// table aligns rows a block at a time, so that its memory does not grow with the findings.
type table struct {
	blockSize int
	rows      []row
	widths    [len(header)]int
	begun     bool
}

// add returns the text of the block if the finding completes one.
func (t *table) add(f plan.Finding) []byte {
	r := row{f.Namespace, strings.ToLower(f.Kind) + "/" + f.Name, f.Handler, string(f.Action), string(f.State), f.Reason, f.Message}
	for i := range r {
		r[i] = Printable(r[i])
	}
	if t.rows = append(t.rows, r); len(t.rows) < t.blockSize {
		return nil
	}
	return t.flush()
}

func (t *table) flush() []byte {
	if len(t.rows) == 0 {
		return nil
	}
	slices.SortStableFunc(t.rows, func(a, b row) int { return slices.Compare(a[:2], b[:2]) })
	if !t.begun {
		t.rows, t.begun = slices.Insert(t.rows, 0, header), true
	}
	for _, r := range t.rows {
		for i, cell := range r {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text []byte
	for _, r := range t.rows {
		last := len(r) - 1
		for i, cell := range r[:last] {
			text = append(text, cell...)
			text = append(text, strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell)+2)...)
		}
		text = append(append(text, r[last]...), '\n')
	}
	t.rows = t.rows[:0]
	return text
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
