package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// patience is how long anything that should be prompt may take.
	patience = time.Minute
	// peakInterval is how much of the end of a child's life its peak can miss.
	peakInterval = 2 * time.Millisecond
)

// child is a running program. Its output goes to a file, so that no reader here can slow it.
type child struct {
	cmd        *exec.Cmd
	outputFile string
	exited     chan struct{}
	// err is set once exited is closed.
	err error
}

func (l *lab) start(cmd *exec.Cmd) (*child, error) {
	output, err := os.CreateTemp(l.dir, "output-")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &child{cmd: cmd, outputFile: output.Name(), exited: make(chan struct{})}
	go func() {
		c.err = cmd.Wait()
		close(c.exited)
	}()
	return c, nil
}

func (c *child) stop() {
	_ = c.cmd.Process.Kill() // It may have ended already.
	<-c.exited
}

// await waits until the child has printed n matches of a pattern, and returns the last, with its groups.
func (c *child) await(ctx context.Context, pattern *regexp.Regexp, n int) ([]string, error) {
	var matches [][]string
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		ended := c.ended() // Asked first, so that its last words are read.
		matches = pattern.FindAllStringSubmatch(c.output(), n)
		if len(matches) < n && ended {
			return false, fmt.Errorf("ended with %s", c.cmd.ProcessState)
		}
		return len(matches) == n, nil
	})
	if err != nil {
		return nil, c.failed(fmt.Errorf("await %q: %w", pattern, err))
	}
	return matches[n-1], nil
}

// peakMiB waits for the child to end, and returns its highest resident memory.
func (c *child) peakMiB() (float64, error) {
	peak := 0.0
	for !c.ended() {
		if highWater, err := highWaterMiB(c.cmd.Process.Pid); err == nil {
			peak = max(peak, highWater)
		}
		time.Sleep(peakInterval)
	}
	switch {
	case c.err != nil:
		return 0, c.failed(c.err)
	case peak == 0:
		return 0, c.failed(errors.New("ended before its memory could be read"))
	default:
		return peak, nil
	}
}

func (c *child) ended() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

func (c *child) output() string {
	output, err := os.ReadFile(c.outputFile)
	if err != nil {
		return err.Error()
	}
	return string(output)
}

func (c *child) failed(err error) error {
	output := c.output()
	return fmt.Errorf("%s: %w; its output ends:\n%s", c.cmd, err, output[max(0, len(output)-1000):])
}
