package dispatch

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/shared/view"
)

// lister is a source that only lists.
type lister func(ctx context.Context, token string) (view.Page, error)

func (lister) View() view.View { return nil }

func (l lister) List(ctx context.Context, _ schema.GroupKind, _, token string) (view.Page, error) {
	return l(ctx, token)
}

func TestPageAhead(t *testing.T) {
	answers := func(_ context.Context, token string) (view.Page, error) {
		return view.Page{Next: "after " + token}, nil
	}
	fails := func(context.Context, string) (view.Page, error) {
		return view.Page{Next: "half read"}, errors.New("refused")
	}
	hangs := func(ctx context.Context, _ string) (view.Page, error) {
		<-ctx.Done()
		return view.Page{}, ctx.Err()
	}
	for _, tc := range []struct {
		name      string
		source    lister
		abandoned bool
		want      string
	}{
		{name: "nothing was asked for"},
		{name: "the page at the place", source: answers, want: "after second"},
		{name: "a failure is left for the caller to meet", source: fails},
		{name: "an abandoned page is dropped", source: answers, abandoned: true},
		{name: "and a slow one is not waited for", source: hangs, abandoned: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var ahead pageAhead
			if tc.source != nil {
				ahead.fetch(t.Context(), tc.source, object.PodKind, state.Place{Token: "second"})
			}
			if tc.abandoned {
				ahead.abandon()
			}
			page, fetched := ahead.take()
			assert.Equal(t, tc.want, page.Next)
			assert.Equal(t, tc.want != "", fetched)

			_, fetched = ahead.take()
			assert.False(t, fetched, "a page is taken once")
		})
	}
}
