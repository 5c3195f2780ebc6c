package receiver

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
)

// reviews counts them, and takes a token for the name of its subject.
type reviews int

func (r *reviews) ReviewToken(_ context.Context, token, audience string) (string, error) {
	switch *r++; {
	case token == "unlucky":
		return "", errors.New("the API server is away")
	case token == "expired" || audience != "epilog":
		return "", nil
	default:
		return token, nil
	}
}

func TestSenders(t *testing.T) {
	for name, tc := range map[string]struct {
		authorization string
		status        int
		reviews       reviews // for two events at once and one much later
	}{
		"an allowed sender":    {"Bearer trigger", 200, 2},
		"a lower-case scheme":  {"bearer trigger", 200, 2},
		"no token":             {"", 401, 0},
		"another scheme":       {"Basic trigger", 401, 0},
		"an invalid token":     {"Bearer expired", 401, 3},
		"someone else":         {"Bearer other", 403, 2},
		"a review that failed": {"Bearer unlucky", 503, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var reviewed reviews
				delivered := false
				r := receiverFor(func(context.Context, *event.Event) (engine.Outcome, error) {
					delivered = true
					return engine.Outcome{}, nil
				})
				r.Senders = NewSenders(&reviewed, "epilog", []string{"trigger"})

				for _, pause := range []time.Duration{0, 0, 2 * tokenCacheTTL} {
					time.Sleep(pause)
					got := answer(t, r, post(structured, eventWithID("1"), "Authorization", tc.authorization))
					assert.Equal(t, tc.status, got.Code)
					assert.Equal(t, tc.status == http.StatusUnauthorized, got.Header().Get("WWW-Authenticate") == "Bearer")
				}

				assert.Equal(t, tc.status == http.StatusOK, delivered)
				assert.Equal(t, tc.reviews, reviewed)
			})
		})
	}
}
