package stored

import (
	"context"
	"io"
)

// stdinBuffer is what a pipe holds on Linux.
const stdinBuffer = 64 << 10

// interruptible stops waiting for input when ctx ends. Closing a terminal or a pipe would not end a read of it.
//
// It never reads ahead: on one core, a goroutine that blocks in a read keeps the others from running for a while.
type interruptible struct {
	ctx context.Context
	in  io.Reader
	// Reads go into buffer, because an abandoned read could write to the caller's slice after Read has returned.
	buffer [stdinBuffer]byte
}

func (r *interruptible) Read(into []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	var (
		n    int
		err  error
		done = make(chan struct{})
	)
	go func(buffer []byte) {
		defer close(done)
		n, err = r.in.Read(buffer)
	}(r.buffer[:min(len(into), len(r.buffer))])
	select {
	case <-done:
		return copy(into, r.buffer[:n]), err
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	}
}
