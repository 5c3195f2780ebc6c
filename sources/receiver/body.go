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

	"github.com/epilog-k8s/epilog/shared/input"
)

const (
	// maxBody is the limit on a request's body. Kubernetes stores objects of up to
	// 1.5 MiB and accepts 3 MiB, which leaves room for JSON and an envelope.
	maxBody = 8 << 20
	// smallBody is what any request may bring. Larger bodies share maxLargeBodies.
	smallBody      = 32 << 10
	maxLargeBodies = 32 << 20
	turnTimeout    = 5 * time.Second
)

var (
	errTooLarge = fmt.Errorf("the body is over the limit of %d MiB", maxBody>>20)
	errNoRoom   = fmt.Errorf("the large bodies in flight are over the limit of %d MiB in all", maxLargeBodies>>20)
	errTooSlow  = fmt.Errorf("the body did not arrive within the limit of %.0f s", bodyTimeout.Seconds())
)

// room bounds the memory of the large bodies in flight: their text, and the values that it decodes to.
type room struct{ bytes, values *semaphore.Weighted }

func newRoom() room {
	return room{bytes: semaphore.NewWeighted(maxLargeBodies), values: semaphore.NewWeighted(input.MaxValues)}
}

// share is what one request holds of the room.
type share struct {
	room          room
	bytes, values int64
}

func (s *share) release() {
	if s.bytes > 0 {
		s.room.bytes.Release(s.bytes)
		s.room.values.Release(s.values)
	}
}

func (s *share) readBody(w http.ResponseWriter, request *http.Request) ([]byte, *refusal) {
	if request.ContentLength > maxBody {
		return nil, &refusal{status: http.StatusRequestEntityTooLarge, cause: errTooLarge}
	}
	body, err := s.read(request.Context(), http.MaxBytesReader(w, request.Body, maxBody), request.ContentLength)
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case err == nil:
		return body, nil
	case tooLarge:
		return nil, &refusal{status: http.StatusRequestEntityTooLarge, cause: errTooLarge}
	case errors.Is(err, errNoRoom):
		return nil, &refusal{status: http.StatusTooManyRequests, cause: errNoRoom}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &refusal{status: http.StatusServiceUnavailable, cause: errTooSlow}
	default:
		return nil, &refusal{status: http.StatusBadRequest, cause: fmt.Errorf("cannot read the body: %w", err)}
	}
}

// read takes room as bytes arrive, so that a sender cannot hold it with a Content-Length alone.
func (s *share) read(ctx context.Context, in io.Reader, announced int64) ([]byte, error) {
	body := make([]byte, 0, min(announced, smallBody)+bytes.MinRead)
	for {
		if len(body) == cap(body) {
			size := min(2*len(body), maxBody+1) // one more, to meet the end
			if !s.growTo(int64(size)) {
				return nil, errNoRoom
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := in.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; errors.Is(err, io.EOF) {
			return body, s.awaitTurn(ctx, body)
		} else if err != nil {
			return nil, err
		}
	}
}

func (s *share) growTo(size int64) bool {
	if size <= smallBody {
		return true
	}
	if !s.room.bytes.TryAcquire(size - s.bytes) {
		return false
	}
	s.bytes = size
	return true
}

// awaitTurn waits until a large body may be decoded, but not for so long that those in line take every slot.
func (s *share) awaitTurn(ctx context.Context, body []byte) error {
	if s.bytes == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	values := int64(min(input.Values(body), input.MaxValues))
	if s.room.values.Acquire(ctx, values) != nil {
		return errNoRoom
	}
	s.values = values
	return nil
}
