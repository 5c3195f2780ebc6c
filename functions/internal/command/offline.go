package command

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/snapshot"
	"github.com/epilog-k8s/epilog/shared/writer"
	"github.com/epilog-k8s/epilog/sources/dump"
)

// offline returns what a dispatcher needs to work on saved objects, but for where findings go.
func (o *options) offline(ctx context.Context, files []string, progress func(read int)) (dispatch.Config, error) {
	scope, err := o.Scope(object.Scope{All: true})
	if err != nil {
		return dispatch.Config{}, err
	}
	saved, read := snapshot.New(), 0
	for _, name := range files {
		err := o.withFile(ctx, name, func(file io.Reader) error {
			return dump.Read(file, func(obj object.Object) {
				saved.Put(obj)
				read++
				progress(read)
			})
		})
		if err != nil {
			return dispatch.Config{}, err
		}
	}
	return dispatch.Config{Handlers: o.handlers, Source: saved, Serial: true, Writer: writer.Writer{Scope: scope, Now: time.Now}}, nil
}

// withFile opens a file, or stdin for "-". It returns when ctx ends, even if a read is blocked.
func (o *options) withFile(ctx context.Context, name string, read func(io.Reader) error) error {
	file := io.NopCloser(o.In)
	if name == "-" {
		name = "standard input"
	} else {
		opened, err := os.Open(name)
		if err != nil {
			return err
		}
		file = opened
	}
	defer file.Close()

	done := make(chan error, 1)
	go func() { done <- read(file) }()
	select {
	case err := <-done:
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", name, err)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("stopped while reading %s", name)
	}
}
