//go:build knative

package knative

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/test/knative/client"
	"github.com/epilog-k8s/epilog/test/stage"
)

// Eventing still replaces the sources' pods, because it writes every namespace's name into their environment.
func servesANewNamespace(s *scene) {
	s.install(usual)
	before := s.accessReviews()

	var err error
	s.stage, err = stage.New(s.ctx, s.Client, unique("team"))
	s.check(err)
	s.await("every source has seen the namespace", func() error {
		sources, err := s.List(s.ctx, client.Sources)
		for _, source := range sources {
			if !slices.Contains(source.Status.Namespaces, s.stage.Namespace) {
				return fmt.Errorf("%s has only %v", source.Name, source.Status.Namespaces)
			}
		}
		return err
	})
	s.awaitWorking()

	assert.Equal(s, before, s.accessReviews())
	s.awaitFix(expiredWorkload())
}

func (s *scene) accessReviews() int {
	s.Helper()
	counts, err := s.Requests(s.ctx)
	s.check(err)
	return counts.Count("subjectaccessreviews")
}
