package view_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/view"
)

// asked notes the namespaces of the Finds that reach it.
type asked struct {
	view.View
	namespaces sets.Set[string]
}

func (a asked) Find(_ context.Context, _ *view.Index, namespace, _ string) ([]object.Object, error) {
	a.namespaces.Insert(namespace)
	return nil, nil
}

func TestWidening(t *testing.T) {
	for _, tc := range []struct {
		name                     string
		global                   bool
		namespaces, wantListings int
		wantAll                  bool
	}{
		{"a few namespaces are listed one by one", true, 16, 16, false},
		{"many are listed at once", true, 1000, 17, true},
		{"but not for keys that repeat between them", false, 1000, 1000, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			source := asked{namespaces: sets.New[string]()}
			v, index := view.Widening(source), &view.Index{Global: tc.global}
			for i := range 2 * tc.namespaces {
				_, err := v.Find(t.Context(), index, fmt.Sprint("team-", i/2), "key")
				assert.NoError(t, err)
			}
			assert.Len(t, source.namespaces, tc.wantListings)
			assert.Equal(t, tc.wantAll, source.namespaces.Has(""))
		})
	}
}

func TestSteadied(t *testing.T) {
	fresh, steady := asked{namespaces: sets.New[string]()}, asked{namespaces: sets.New[string]()}
	for namespace, index := range map[string]*view.Index{"steady": {Steady: true}, "fresh": {}} {
		_, err := view.Steadied(fresh, steady).Find(t.Context(), index, namespace, "key")
		assert.NoError(t, err)
	}
	assert.Equal(t, sets.New("fresh"), fresh.namespaces)
	assert.Equal(t, sets.New("steady"), steady.namespaces)
}
