// Package store keeps CloudEvents durably, as JSON Lines in a folder or an S3-compatible bucket.
package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"gocloud.dev/blob"
	_ "gocloud.dev/blob/s3blob" // registers s3://
)

// shelf stores whole files. One is either there in full, for good, or not at all.
type shelf interface {
	put(ctx context.Context, key string, content []byte) error
	Close() error
}

// Folder returns the path of a location that is on this machine: a path, or a file:// URL.
func Folder(location string) (string, bool) {
	scheme, _, isURL := strings.Cut(location, "://")
	if !isURL {
		return location, true
	}
	parsed, err := url.Parse(location)
	if err != nil || !strings.EqualFold(scheme, "file") {
		return "", false
	}
	if parsed.Host == "localhost" {
		return parsed.Path, true
	}
	return parsed.Host + parsed.Path, true
}

// Name returns a location in a form that is safe to print.
func Name(location string) string {
	if folder, local := Folder(location); local {
		return folder
	}
	parsed, err := url.Parse(location)
	if err != nil {
		return "the store"
	}
	return parsed.Scheme + "://" + parsed.Host + parsed.Path
}

func openShelf(ctx context.Context, location string) (shelf, error) {
	if folder, local := Folder(location); local {
		return openFolder(folder)
	}
	opened, err := openBucket(ctx, location)
	return bucket{opened}, err
}

// Browse opens a store for reading.
func Browse(ctx context.Context, location string) (fs.FS, error) {
	// The bucket library skips what it may not list in a folder, without a word.
	if folder, local := Folder(location); local {
		return os.DirFS(folder), nil
	}
	opened, err := openBucket(ctx, location)
	if err != nil {
		return nil, err
	}
	switch page, _, err := opened.ListPage(ctx, blob.FirstPageToken, 1, nil); {
	case err != nil:
		return nil, err
	case len(page) == 0: // a bucket has no empty folders, so this may well be a mistyped prefix
		return nil, errors.New("nothing is stored under this prefix")
	}
	opened.SetIOFSCallback(func() (context.Context, *blob.ReaderOptions) { return ctx, nil })
	return opened, nil
}

func openBucket(ctx context.Context, location string) (*blob.Bucket, error) {
	parsed, err := url.Parse(location)
	switch {
	case err != nil || parsed.Scheme != "s3" || parsed.Host == "":
		return nil, errors.New("a store is a folder, a file:// URL or s3://BUCKET/PREFIX")
	case parsed.User != nil:
		return nil, errors.New("give the credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the URL")
	}
	// The library would ignore the path, and write to the top of the bucket.
	query := parsed.Query()
	if prefix := strings.Trim(parsed.Path+"/"+query.Get("prefix"), "/"); prefix != "" {
		query.Set("prefix", prefix+"/")
	}
	parsed.Path, parsed.RawQuery = "", query.Encode()
	opened, err := blob.OpenBucket(ctx, parsed.String())
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", Name(location), err)
	}
	return opened, nil
}

// bucket needs no care of its own: an upload is atomic, and durable once acknowledged.
type bucket struct{ *blob.Bucket }

func (b bucket) put(ctx context.Context, key string, content []byte) error {
	return b.WriteAll(ctx, key, content, writeOptions())
}

func writeOptions() *blob.WriterOptions {
	return &blob.WriterOptions{ContentType: "application/jsonl"}
}
