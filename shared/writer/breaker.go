package writer

import (
	"math/rand/v2"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
)

// tripAfter is how many requests in a row must meet a dead webhook before the rest are spared.
const tripAfter = 8

// archiving is the route to the archive, which can be dead too.
const archiving plan.Action = "archive"

// breaker stops a session from sending thousands of requests into a dead
// webhook, each of which can take ten seconds to fail. Requests that the
// webhook may not intercept, of another sort or in another namespace, go on.
type breaker struct {
	mu      sync.Mutex
	outages map[route]outage
}

type route struct {
	kind      schema.GroupKind
	action    plan.Action
	namespace string
}

type outage struct {
	failures, spared int
	last             *fault.Error
}

func (b *breaker) try(head *object.Head, action plan.Action, request func() error) error {
	via := route{head.GroupKind(), action, head.Namespace}
	if err := b.spare(via); err != nil {
		return err
	}
	err := request()
	b.record(via, fault.Of(err))
	return err
}

func (b *breaker) spare(via route) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	down := b.outages[via]
	// Ever rarer probes notice a recovery. They fall at random, so that a
	// webhook which selects only some objects starves none of the others for good.
	if down.failures < tripAfter || rand.IntN(down.spared+2) == 0 {
		return nil
	}
	down.spared++
	b.outages[via] = down
	return &fault.Error{Cause: down.last.Cause, Message: "not tried, because " + down.last.Message, Recalled: true}
}

func (b *breaker) record(via route, failed *fault.Error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if failed == nil || failed.Cause != fault.WebhookDown && failed.Cause != fault.StoreFailed {
		delete(b.outages, via)
		return
	}
	if b.outages == nil {
		b.outages = map[route]outage{}
	}
	down := b.outages[via]
	down.failures++
	down.last = failed
	b.outages[via] = down
}
