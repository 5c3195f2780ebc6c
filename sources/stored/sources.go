package stored

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/epilog-k8s/epilog/shared/store"
)

// readAhead is how many of a store's files are fetched at once. Most are small, and a bucket is far away.
const readAhead = 8

// Reader reads events from anywhere that they can be saved.
type Reader struct {
	Format Format
	// Window leaves out other times. An event without a time is always read.
	Window store.Window
	Stdin  io.Reader
}

// Records yields the records of files, folders, store URLs and "-", merged by time, until ctx ends.
func (r Reader) Records(ctx context.Context, sources []string) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		segments := make([]segment, len(sources))
		for i, source := range sources {
			segments[i].open = func() cursor { return r.open(ctx, source) }
		}
		next := merge(inTurn(segments))
		for record, ok := next(); ok && ctx.Err() == nil; record, ok = next() {
			if at := record.time(); (at.IsZero() || r.Window.Overlaps(at, at)) && !yield(record) {
				return
			}
		}
	}
}

func (r Reader) open(ctx context.Context, source string) cursor {
	if source == "-" {
		return r.Format.read("standard input", r.Stdin)
	}
	name := store.Name(source)
	if local, isLocal := store.Folder(source); isLocal {
		if info, err := os.Stat(local); err != nil || !info.IsDir() {
			return r.file(ctx, name, func() (fs.File, error) { return os.Open(local) })
		}
	}
	files, err := store.Browse(ctx, source)
	switch {
	case err != nil:
		return failure(name, err)
	case store.Holds(files):
		return r.store(ctx, name, files)
	default:
		return r.folder(ctx, name, files)
	}
}

// file closes the file at its end, or when ctx ends.
func (r Reader) file(ctx context.Context, name string, open func() (fs.File, error)) cursor {
	file, err := open()
	if err != nil {
		return failure(name, withoutPath(err))
	}
	cancel := context.AfterFunc(ctx, func() { _ = file.Close() })
	next := r.Format.read(name, file)
	return func() (Record, bool) {
		record, ok := next()
		if !ok && cancel() {
			_ = file.Close() // it was only read
		}
		return record, ok
	}
}

// folder reads any other folder. Names say nothing of time, so each file's first event places it.
func (r Reader) folder(ctx context.Context, root string, files fs.FS) cursor {
	var segments []segment
	_ = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error { // errors become records
		shown := path.Join(root, name)
		switch {
		case err != nil:
			segments = append(segments, segment{open: func() cursor { return failure(shown, withoutPath(err)) }})
		case name != "." && store.Scratch(entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case !entry.IsDir() && !store.Scratch(entry.Name()) && path.Ext(name) != ".md":
			open := func() (fs.File, error) { return files.Open(name) }
			peeking, done := context.WithCancel(ctx)
			first, _ := r.file(peeking, shown, open)()
			done()
			s := segment{open: func() cursor { return r.file(ctx, shown, open) }}
			if first.Number > 0 {
				s.first = first.time()
			}
			segments = append(segments, s)
		}
		return ctx.Err()
	})
	slices.SortStableFunc(segments, func(a, b segment) int { return a.first.Compare(b.first) })
	return merge(inTurn(segments))
}

func (r Reader) store(ctx context.Context, root string, files fs.FS) cursor {
	ahead := make(chan segment, readAhead)
	go func() {
		defer close(ahead)
		for stored, listErr := range store.Segments(files, r.Window) {
			fetch := sync.OnceValue(func() cursor {
				shown, content, err := root+"/"+stored.Path, []byte(nil), listErr
				if err == nil {
					content, err = fs.ReadFile(files, stored.Path)
				}
				if err != nil {
					return failure(shown, withoutPath(err))
				}
				return JSON.read(shown, bytes.NewReader(content))
			})
			select {
			case ahead <- segment{first: stored.First, open: fetch}:
				go fetch()
			case <-ctx.Done():
				return
			}
		}
	}()
	return merge(func() (segment, bool) {
		next, ok := <-ahead
		return next, ok
	})
}

func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}
