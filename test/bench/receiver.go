package main

import (
	"context"
	"os"
	"os/exec"
	"regexp"
)

var listening = regexp.MustCompile(`address\W+(127\.0\.0\.1:\d+)\D`)

// receiver is a child that takes events over HTTP.
type receiver struct {
	*child
	name, address string
}

func (l *lab) startReceiver(ctx context.Context, name string, cmd *exec.Cmd) (*receiver, error) {
	c, err := l.start(cmd)
	if err != nil {
		return nil, err
	}
	announced, err := c.await(ctx, listening, 1)
	if err != nil {
		c.stop()
		return nil, err
	}
	return &receiver{child: c, name: name, address: announced[1]}, nil
}

func (l *lab) startPeer(ctx context.Context, name, peer string) (*receiver, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return l.startReceiver(ctx, name, l.command(ctx, "", self, "-peer", peer))
}

// take delivers each event once.
func (r *receiver) take(ctx context.Context, events []wire) error {
	_, err := send(ctx, r.address, events, len(events))
	return err
}
