package dispatch

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/shared/view"
)

// pageAhead downloads a listing's next page during a round, so that the writes need not wait
// for it. All pages are of one revision, so it is no staler for being early.
type pageAhead struct {
	page   chan view.Page // closed empty if the download fails
	cancel context.CancelFunc
}

func (a *pageAhead) fetch(ctx context.Context, source view.Source, kind schema.GroupKind, at state.Place) {
	fetched := make(chan view.Page, 1)
	ctx, cancel := context.WithCancel(ctx)
	a.page, a.cancel = fetched, cancel
	go func() {
		defer close(fetched)
		defer cancel()
		if page, err := source.List(ctx, kind, at.Namespace, at.Token); err == nil {
			fetched <- page
		}
	}()
}

// take reports false if there is no page. The caller then asks for it, and deals with any failure.
func (a *pageAhead) take() (view.Page, bool) {
	if a.page == nil {
		return view.Page{}, false
	}
	page, fetched := <-a.page
	a.page = nil
	return page, fetched
}

func (a *pageAhead) abandon() {
	if a.page != nil {
		a.cancel()
		a.take()
	}
}
