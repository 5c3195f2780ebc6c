// Chart draws the bold ratios of docs/performance.md as docs/performance.svg, so that each figure is written once.
package main

import (
	"fmt"
	"html"
	"log"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
)

const (
	page    = "docs/performance.md"
	picture = "docs/performance.svg"

	width, rowHeight, margin = 860, 28, 34
	// even is where a ratio of 1 lies, and doubling how far a ratio of 2 lies from it.
	even, doubling = 540, 55
)

func main() {
	text, err := os.ReadFile(page)
	if err == nil {
		err = os.WriteFile(picture, []byte(draw(bars(string(text)))), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

type bar struct {
	label, written string
	ratio          float64
}

// ratioRow is a table row with a ratio in bold.
var ratioRow = regexp.MustCompile(`(?m)^\| ([^|]+) \|.*\*\*(([\d.]+)x)\*\*`)

func bars(markdown string) (found []bar) {
	for _, row := range ratioRow.FindAllStringSubmatch(markdown, -1) {
		if ratio, err := strconv.ParseFloat(row[3], 64); err == nil {
			found = append(found, bar{strings.ReplaceAll(row[1], "`", ""), row[2], ratio})
		}
	}
	return found
}

// draw uses a logarithmic scale, on which half as fast is as far from even as twice as fast.
func draw(bars []bar) string {
	height := 2*margin + len(bars)*rowHeight
	var svg strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">`, width, height)
	line(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	line(`<text x="%d" y="20" text-anchor="middle" fill="#555">the peer is better  |  epilog is better</text>`, even-4)
	for doublings := -2; doublings <= 5; doublings++ {
		x := even + doublings*doubling
		line(`<path d="M%d %dV%d" stroke="#ddd"/>`, x, margin-4, height-margin)
		line(`<text x="%d" y="%d" text-anchor="middle" fill="#555">%gx</text>`, x, height-margin/2, math.Exp2(float64(doublings)))
	}
	for i, b := range bars {
		y, length, colour := margin+i*rowHeight, math.Log2(b.ratio)*doubling, "#2f6fb0"
		if b.ratio < 1 {
			colour = "#c8553d"
		}
		line(`<text x="10" y="%d">%s</text>`, y+15, html.EscapeString(b.label))
		line(`<rect x="%.0f" y="%d" width="%.0f" height="20" fill="%s"/>`, even+min(length, 0), y, max(math.Abs(length), 1), colour)
		line(`<text x="%.0f" y="%d">%s</text>`, even+max(length, 0)+6, y+15, b.written)
	}
	line(`</svg>`)
	return svg.String()
}
