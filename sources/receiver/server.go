package receiver

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"
)

const (
	headerTimeout = 10 * time.Second
	bodyTimeout   = 30 * time.Second
	idleTimeout   = 2 * time.Minute
	maxHeaders    = 64 << 10

	// Requests get drainFor to finish and are then told to stop. Together these
	// stay under the 30 seconds that a pod has by default.
	drainFor = 20 * time.Second
	stopFor  = 5 * time.Second
)

// Serve answers health checks, and hands every other request to events. Once
// ctx ends it accepts nothing new, and returns when the work in flight is done.
func Serve(ctx context.Context, listener net.Listener, events http.Handler) error {
	work, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWork()

	routes := http.NewServeMux()
	routes.Handle("/", events)
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	// Readiness ignores the API server: while it is down, a 503 from here tells senders more than no endpoint would.
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if ctx.Err() != nil {
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{
		Handler:           routes,
		BaseContext:       func(net.Listener) context.Context { return work },
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       bodyTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaders,
	}

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve: %w", err)
	case <-ctx.Done():
	}

	defer time.AfterFunc(drainFor, stopWork).Stop()
	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainFor+stopFor)
	defer cancel()
	if err := server.Shutdown(deadline); err != nil {
		return fmt.Errorf("drain: %w", err)
	}
	return nil
}
