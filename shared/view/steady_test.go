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

func TestSteady(t *testing.T) {
	global, namespaces := view.Index{Steady: true, Global: true}, view.Index{Steady: true, Global: true, OnlyInBulk: true}
	for _, tc := range []struct {
		name                  string
		index                 view.Index
		widens                bool
		namespaces            int
		wantFresh, wantSteady int
		wantAll               bool
	}{
		{name: "other indexes are read afresh", widens: true, namespaces: 100, wantFresh: 100},
		{name: "a few namespaces are listed one by one", index: global, widens: true, namespaces: 16, wantSteady: 16},
		{name: "many at once", index: global, widens: true, namespaces: 100, wantSteady: 17, wantAll: true},
		{name: "but not beyond the scope", index: global, namespaces: 100, wantSteady: 100},
		{name: "nor for keys that repeat between them", index: view.Index{Steady: true}, widens: true, namespaces: 100, wantSteady: 100},
		{name: "a few Namespaces are not listed", index: namespaces, widens: true, namespaces: 16},
		{name: "many are", index: namespaces, widens: true, namespaces: 100, wantSteady: 1, wantAll: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			fresh, older := asked{namespaces: sets.New[string]()}, asked{namespaces: sets.New[string]()}
			steady := &view.Steady{View: older, Widens: tc.widens}
			for i := range 2 * tc.namespaces {
				_, err := steady.Behind(fresh).Find(t.Context(), &tc.index, fmt.Sprint("team-", i/2), "key")
				assert.NoError(t, err)
			}
			assert.Len(t, fresh.namespaces, tc.wantFresh)
			assert.Len(t, older.namespaces, tc.wantSteady)
			assert.Equal(t, tc.wantAll, older.namespaces.Has(""))
		})
	}
}
