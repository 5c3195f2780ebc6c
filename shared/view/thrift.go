package view

import (
	"context"
	"sync/atomic"
)

// Thrift is the account of the reads for one event. Events are many, so a cluster's view
// does not list a large namespace for one: it answers fault.Deferred, and a sweep does the work.
type Thrift struct{ found atomic.Int64 }

type thriftKey struct{}

// Thrifty marks the reads under the context as an event's.
func Thrifty(ctx context.Context) (context.Context, *Thrift) {
	thrift := &Thrift{}
	return context.WithValue(ctx, thriftKey{}, thrift), thrift
}

// ThriftOf returns nil for reads that are not an event's.
func ThriftOf(ctx context.Context) *Thrift {
	thrift, _ := ctx.Value(thriftKey{}).(*Thrift)
	return thrift
}

// Count adds the objects that a Find has returned. A nil Thrift counts nothing.
func (t *Thrift) Count(objects int) {
	if t != nil {
		t.found.Add(int64(objects))
	}
}

// Found returns the count so far.
func (t *Thrift) Found() int { return int(t.found.Load()) }
