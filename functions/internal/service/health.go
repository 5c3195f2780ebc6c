package service

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
)

// Health answers the kubelet's probes for a process that receives no events.
// No answer depends on the cluster, because a restart would not mend an API server or a webhook that is down.
type Health struct {
	address string
	ready   atomic.Bool
}

// AddFlags declares the flag.
func (h *Health) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&h.address, "health-listen", "", "The `address` at which to answer /healthz and /readyz, such as :8081 (default: none)")
}

// SetReady says that the process has begun its work.
func (h *Health) SetReady() { h.ready.Store(true) }

// Serve answers until stop is called. Without an address it does nothing.
func (h *Health) Serve(ctx context.Context) (stop func(), err error) {
	if h.address == "" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", h.address)
	if err != nil {
		return nil, fmt.Errorf("--health-listen: %w", err)
	}
	server := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // If it fails, so do the probes.
	return func() { _ = server.Close() }, nil
}

// ServeHTTP answers one probe.
func (h *Health) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path != "/healthz" && r.URL.Path != "/readyz":
		http.NotFound(w, r)
	case r.URL.Path == "/readyz" && !h.ready.Load():
		http.Error(w, "not watching yet", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}
