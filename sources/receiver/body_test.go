package receiver

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/sources/internal/input"
)

func TestOnlyLargeBodiesTakeRoom(t *testing.T) {
	for name, tc := range map[string]struct {
		size, announced int64
		takesRoom       bool
	}{
		"empty":                      {0, 0, false},
		"small":                      {smallBody, smallBody, false},
		"small, unannounced":         {4000, -1, false},
		"small, announced as larger": {4000, maxBody, false},
		"large":                      {2 * smallBody, 2 * smallBody, true},
		"large, unannounced":         {2 * smallBody, -1, true},
	} {
		t.Run(name, func(t *testing.T) {
			held, sent := reservation{limit: newMemoryLimit()}, strings.Repeat(",", int(tc.size))
			body, err := held.read(t.Context(), iotest.HalfReader(strings.NewReader(sent)), tc.announced)
			require.NoError(t, err)
			assert.Equal(t, sent, string(body))
			assert.Equal(t, tc.takesRoom, held.bytes >= tc.size && held.values > 0)

			held.release()
			assert.True(t, held.limit.bytes.TryAcquire(maxLargeBodies))
			assert.True(t, held.limit.values.TryAcquire(input.MaxValues))
		})
	}
}

func TestLargeBodiesShareTheRoom(t *testing.T) {
	for name, tc := range map[string]struct {
		body                  string
		sent, atOnce, refused int64
	}{
		"the largest are refused": {strings.Repeat(" ", maxBody), 5, 3, 2},
		"dense ones take turns":   {strings.Repeat(",", input.MaxValues/2), 5, 2, 0},
		"middling ones all fit":   {strings.Repeat(" ", 100<<10), 100, 100, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var working, refused atomic.Int64
				done := make(chan struct{})
				r := receiverFor(func(_ context.Context, e *event.Event) (engine.Outcome, error) {
					if len(e.Data()) > smallBody {
						working.Add(1)
						<-done
					}
					return engine.Outcome{}, nil
				})
				for range tc.sent {
					go func() {
						if got := answer(t, r, binary(tc.body)); got.Code != http.StatusOK {
							assert.Equal(t, http.StatusTooManyRequests, got.Code)
							assert.Contains(t, got.Body.String(), "limit of 32 MiB")
							refused.Add(1)
						}
					}()
					synctest.Wait()
				}
				assert.Equal(t, tc.atOnce, working.Load())
				assert.Equal(t, http.StatusOK, answer(t, r, binary("{}")).Code, "a small one passes meanwhile")

				close(done)
				synctest.Wait()
				assert.Equal(t, tc.refused, refused.Load())
				assert.Equal(t, http.StatusOK, answer(t, r, binary(tc.body)).Code, "the memory is free again")
			})
		})
	}
}

func TestALargeBodyDoesNotWaitForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held := reservation{limit: newMemoryLimit()}
		require.True(t, held.limit.values.TryAcquire(input.MaxValues))
		_, err := held.read(t.Context(), strings.NewReader(strings.Repeat(",", 2*smallBody)), -1)
		assert.ErrorIs(t, err, errNoMemory)
	})
}
