package receiver

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
)

// The result of a token's review is cached, so that most events cost no request to the API server.
const (
	tokenCacheTTL  = time.Minute
	tokenCacheSize = 256
)

// TokenReviewer returns the subject of a token, or "" if the token is not valid for the audience.
type TokenReviewer interface {
	ReviewToken(ctx context.Context, token, audience string) (string, error)
}

// Senders checks the OIDC tokens that Knative's Triggers attach.
type Senders struct {
	reviewer TokenReviewer
	audience string
	subjects []string
	reviewed *cache.LRUExpireCache // It maps a token's hash to its subject.
}

// NewSenders accepts tokens for the audience from the given subjects, such as system:serviceaccount:epilog:name.
func NewSenders(reviewer TokenReviewer, audience string, subjects []string) *Senders {
	return &Senders{reviewer: reviewer, audience: audience, subjects: subjects, reviewed: cache.NewLRUExpireCache(tokenCacheSize)}
}

func (s *Senders) check(request *http.Request) *refusal {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return &refusal{status: http.StatusUnauthorized, cause: errors.New("a bearer token is required")}
	}
	subject, err := s.subjectOf(request.Context(), token)
	switch {
	case err != nil:
		return &refusal{status: http.StatusServiceUnavailable, cause: fmt.Errorf("cannot review the token: %w", err)}
	case subject == "":
		return &refusal{status: http.StatusUnauthorized, cause: errors.New("the token is not valid for this audience")}
	case !slices.Contains(s.subjects, subject):
		return &refusal{status: http.StatusForbidden, cause: fmt.Errorf("%s may not send events here", subject)}
	default:
		return nil
	}
}

func (s *Senders) subjectOf(ctx context.Context, token string) (string, error) {
	key := sha256.Sum256([]byte(token))
	if subject, known := s.reviewed.Get(key); known {
		return subject.(string), nil
	}
	subject, err := s.reviewer.ReviewToken(ctx, token, s.audience)
	if subject != "" {
		s.reviewed.Add(key, subject, tokenCacheTTL)
	}
	return subject, err
}
