package report

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	redrawEvery = 200 * time.Millisecond
	eraseLine   = "\r\x1b[K"
)

// Progress keeps one line of a terminal up to date. Anywhere else it prints nothing.
type Progress struct {
	mu       sync.Mutex
	terminal io.Writer
	shown    bool
}

// NewProgress returns a Progress that draws on stderr if that is a terminal.
func NewProgress(stderr io.Writer) *Progress {
	if file, ok := stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return &Progress{terminal: file}
	}
	return &Progress{}
}

// Show draws line() several times a second, until stop is called.
func (p *Progress) Show(line func() string) (stop func()) {
	if p.terminal == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var drawing sync.WaitGroup
	drawing.Go(func() {
		// The first line waits for an interval, so that a quick command draws none.
		_ = wait.PollUntilContextCancel(ctx, redrawEvery, false, func(context.Context) (bool, error) {
			p.draw(line())
			return false, nil
		})
	})
	return func() {
		cancel()
		drawing.Wait()
		p.draw("")
	}
}

func (p *Progress) draw(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replace(line)
}

func (p *Progress) replace(line string) {
	if p.shown || line != "" {
		fmt.Fprint(p.terminal, eraseLine, line)
	}
	p.shown = line != ""
}

// Above returns a writer that clears the progress line out of out's way.
func (p *Progress) Above(out io.Writer) io.Writer { return above{p, out} }

type above struct {
	progress *Progress
	out      io.Writer
}

func (a above) Write(text []byte) (int, error) {
	a.progress.mu.Lock()
	defer a.progress.mu.Unlock()
	a.progress.replace("")
	return a.out.Write(text)
}
