package main

import (
	"context"
	"os/exec"
	"regexp"
)

const anyLoopbackPort = "127.0.0.1:0"

var listening = regexp.MustCompile(`address\W+(127\.0\.0\.1:\d+)\D`)

// receiver is a child that takes events over HTTP.
type receiver struct {
	*child
	address string
}

func (l *lab) startReceiver(ctx context.Context, cmd *exec.Cmd) (*receiver, error) {
	c, err := l.start(cmd)
	if err != nil {
		return nil, err
	}
	announced, err := c.await(ctx, listening, 1)
	if err != nil {
		c.stop()
		return nil, err
	}
	return &receiver{child: c, address: announced[1]}, nil
}

// take delivers each event once.
func (r *receiver) take(ctx context.Context, events []wire) error {
	_, err := send(ctx, r.address, events, len(events))
	return err
}
