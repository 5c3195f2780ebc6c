package receiver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

const (
	headerTimeout = 10 * time.Second
	bodyTimeout   = 30 * time.Second
	idleTimeout   = 2 * time.Minute
	maxHeaders    = 64 << 10
	// maxConnections bounds the memory that unfinished headers can take. Further connections wait to be accepted.
	maxConnections = 2048

	// Requests get drainFor to finish and are then told to stop. Together these
	// stay under the 30 seconds that a pod has by default.
	drainFor = 20 * time.Second
	stopFor  = 5 * time.Second
)

// Serve answers health checks, and hands every other request to events. When ctx ends, it
// reports that it is not ready and calls linger, if that is set. Then it stops accepting
// requests, and returns when those in flight are done.
func Serve(ctx context.Context, listener net.Listener, events http.Handler, linger func()) error {
	work, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWork()

	server := &http.Server{
		Handler:           withProbes(ctx, events),
		BaseContext:       func(net.Listener) context.Context { return work },
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       bodyTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaders,
	}
	defer server.Close() // This ends the connections that outlast the drain.

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve: %w", err)
	case <-ctx.Done():
	}

	defer time.AfterFunc(drainFor, stopWork).Stop()
	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainFor+stopFor)
	defer cancel()
	if linger != nil {
		linger()
	}
	if err := server.Shutdown(deadline); err != nil {
		return fmt.Errorf("drain: %w", err)
	}
	return nil
}

// withProbes answers the health checks. A ServeMux would redirect a path such as "//",
// and a Broker sends an event that is redirected to the dead-letter sink.
func withProbes(ctx context.Context, events http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		path := request.URL.Path
		switch {
		case request.Method == http.MethodPost, path != "/healthz" && path != "/readyz":
			events.ServeHTTP(w, request)
		// Readiness does not depend on the API server. While that is down, senders
		// learn more from a 503 with its cause than from a Service without endpoints.
		case path == "/readyz" && ctx.Err() != nil:
			refuse(w, &refusal{status: http.StatusServiceUnavailable, cause: errors.New("shutting down")})
		}
	}
}
