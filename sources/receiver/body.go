package receiver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/epilog-k8s/epilog/sources/internal/input"
)

const (
	// maxBody is the limit on a request's body. Kubernetes stores objects of up to
	// 1.5 MiB and accepts 3 MiB, which leaves room for JSON and an envelope.
	maxBody = 8 << 20
	// A body of up to smallBody is always read. Larger ones may together take maxLargeBodies.
	smallBody      = 32 << 10
	maxLargeBodies = 32 << 20
	// decodeWait is how long a large body waits for others to be decoded. It is
	// short, because a request that waits also counts towards maxInFlight.
	decodeWait = 5 * time.Second
)

var (
	errTooLarge = fmt.Errorf("the body is over the limit of %d MiB", maxBody>>20)
	errNoMemory = fmt.Errorf("the large bodies in flight are over the limit of %d MiB in all", maxLargeBodies>>20)
	errTooSlow  = fmt.Errorf("the body did not arrive within the limit of %.0f s", bodyTimeout.Seconds())
)

// memoryLimit bounds what the large bodies in flight take, both as text and as decoded values.
type memoryLimit struct{ bytes, values *semaphore.Weighted }

func newMemoryLimit() memoryLimit {
	return memoryLimit{bytes: semaphore.NewWeighted(maxLargeBodies), values: semaphore.NewWeighted(input.MaxValues)}
}

// reservation is the part of the memoryLimit that one request holds.
type reservation struct {
	limit         memoryLimit
	bytes, values int64
}

func (r *reservation) release() {
	if r.bytes > 0 {
		r.limit.bytes.Release(r.bytes)
		r.limit.values.Release(r.values)
	}
}

func (r *reservation) readBody(w http.ResponseWriter, request *http.Request) ([]byte, *refusal) {
	if request.ContentLength > maxBody {
		return nil, &refusal{status: http.StatusRequestEntityTooLarge, cause: errTooLarge}
	}
	body, err := r.read(request.Context(), http.MaxBytesReader(w, request.Body, maxBody), request.ContentLength)
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case err == nil:
		return body, nil
	case tooLarge:
		return nil, &refusal{status: http.StatusRequestEntityTooLarge, cause: errTooLarge}
	case errors.Is(err, errNoMemory):
		return nil, &refusal{status: http.StatusTooManyRequests, cause: errNoMemory}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &refusal{status: http.StatusServiceUnavailable, cause: errTooSlow}
	default:
		return nil, &refusal{status: http.StatusBadRequest, cause: fmt.Errorf("cannot read the body: %w", err)}
	}
}

// read reserves memory as the bytes arrive, so that a sender cannot hold it by announcing a large body.
func (r *reservation) read(ctx context.Context, in io.Reader, announced int64) ([]byte, error) {
	body := make([]byte, 0, min(announced, smallBody)+bytes.MinRead)
	for {
		if len(body) == cap(body) {
			size := min(2*len(body), maxBody+1) // The extra byte lets the last read find the end.
			if !r.reserveBytes(int64(size)) {
				return nil, errNoMemory
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := in.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if errors.Is(err, io.EOF) {
			return body, r.reserveValues(ctx, body)
		} else if err != nil {
			return nil, err
		}
	}
}

func (r *reservation) reserveBytes(size int64) bool {
	if size <= smallBody {
		return true
	}
	if !r.limit.bytes.TryAcquire(size - r.bytes) {
		return false
	}
	r.bytes = size
	return true
}

// reserveValues waits until there is memory to decode a large body.
func (r *reservation) reserveValues(ctx context.Context, body []byte) error {
	if r.bytes == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, decodeWait)
	defer cancel()
	values := int64(min(input.Values(body), input.MaxValues))
	if r.limit.values.Acquire(ctx, values) != nil {
		return errNoMemory
	}
	r.values = values
	return nil
}
