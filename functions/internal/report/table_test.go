package report

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/handler"
)

func TestALongCellPadsOtherRowsOnlySoFar(t *testing.T) {
	for length, want := range map[int]int{253: 253, maxWidth: maxWidth, 100_000: maxWidth} {
		rows := table{columns: []column{eventColumn, timeColumn}, blockSize: 2}
		long := strings.Repeat("x", length)
		rows.add(handler.Finding{Event: long})
		lines := slices.Collect(strings.Lines(string(rows.add(handler.Finding{Event: "short"}))))
		assert.Equal(t, length+2, strings.Index(lines[1], "0001"), "the long cell is whole")
		assert.Equal(t, want+2, strings.Index(lines[2], "0001"))
	}
}
