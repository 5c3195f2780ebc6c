package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// style is an ANSI graphic rendition.
type style string

const (
	bold  style = "1"
	green style = "32"
	cyan  style = "36"
)

// narrator keeps the demo's own words apart from commands and their output.
type narrator struct {
	out    io.Writer
	styled bool
}

func newNarrator(out *os.File) narrator {
	return narrator{out: out, styled: term.IsTerminal(int(out.Fd())) && os.Getenv("NO_COLOR") == ""}
}

func (n narrator) heading(text string) { n.paragraph(n.in(bold, "== "+text+" ==")) }
func (n narrator) say(text string)     { n.paragraph(text) }
func (n narrator) confirm(text string) { n.paragraph(n.in(green, "Checked: "+text)) }
func (n narrator) command(line string) { n.paragraph(n.in(cyan, "  $ "+line)) }

// quote indents a program's output, or lines to be copied.
func (n narrator) quote(text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintln(n.out, strings.TrimRight("  "+line, " \n"))
	}
}

func (n narrator) paragraph(text string) { fmt.Fprintf(n.out, "\n%s\n", text) }

func (n narrator) in(s style, text string) string {
	if !n.styled {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}
