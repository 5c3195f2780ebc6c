package view

import "context"

type thriftKey struct{}

// Thrifty marks the reads under the context as an event's. Events are many, so a cluster's view
// makes no large listing without a selector for one: it answers fault.Deferred, and a sweep does the work.
func Thrifty(ctx context.Context) context.Context { return context.WithValue(ctx, thriftKey{}, true) }

// IsThrifty reports whether the context has that mark.
func IsThrifty(ctx context.Context) bool { return ctx.Value(thriftKey{}) != nil }
