package receiver

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
)

const pingHeaders = "Host: epilog\r\nce-specversion: 1.0\r\nce-id: 1\r\nce-source: /s\r\nce-type: t\r\n"

// pipes is a listener in memory, so that synctest's clock can drive the server's time-outs.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }
func (p pipes) Close() error   { close(p.closed); return nil }

func (p pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// serve starts a server whose every event takes that long.
func serve(t *testing.T, work time.Duration) (listener pipes, stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	listener = pipes{make(chan net.Conn), make(chan struct{})}
	result := make(chan error, 1)
	go func() {
		result <- Serve(ctx, listener, receiverFor(func(ctx context.Context, _ *event.Event) (engine.Outcome, error) {
			select {
			case <-time.After(work):
				return engine.Outcome{}, nil
			case <-ctx.Done():
				return engine.Outcome{Retry: fault.New(fault.Interrupted, "stopped")}, nil
			}
		}), nil)
	}()
	return listener, func() error { cancel(); return <-result }
}

// send yields the answer's status, or 0 if the server hangs up without one.
func (p pipes) send(request string) <-chan int {
	client, server := net.Pipe()
	p.conns <- server
	status := make(chan int, 1)
	go fmt.Fprint(client, request)
	go func() {
		defer client.Close()
		defer close(status)
		if response, err := http.ReadResponse(bufio.NewReader(client), nil); err == nil {
			status <- response.StatusCode
			response.Body.Close()
		}
	}()
	return status
}

func TestServe(t *testing.T) {
	for name, tc := range map[string]struct {
		request string
		want    int
	}{
		"health":                    {"GET /healthz HTTP/1.1\r\nHost: epilog\r\n\r\n", 200},
		"readiness":                 {"GET /readyz HTTP/1.1\r\nHost: epilog\r\n\r\n", 200},
		"another page":              {"GET /other HTTP/1.1\r\nHost: epilog\r\n\r\n", 405},
		"no event, posted to probe": {"POST /healthz HTTP/1.1\r\nHost: epilog\r\n\r\n", 415},
		"an untidy path":            {"POST // HTTP/1.1\r\n" + pingHeaders + "\r\n", 200},
		"work outlasts the reading": {"POST / HTTP/1.1\r\n" + pingHeaders + "Content-Length: 2\r\n\r\n{}", 200},
		"headers that stall":        {"POST / HTTP/1.1\r\n" + pingHeaders, 0},
		"a body that stalls":        {"POST / HTTP/1.1\r\n" + pingHeaders + "Content-Length: 2\r\n\r\n{", 503},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				listener, stop := serve(t, 2*bodyTimeout)
				assert.Equal(t, tc.want, <-listener.send(tc.request))
				assert.NoError(t, stop())
			})
		})
	}
}

func TestAConnectionOverTheLimitWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, stop := serve(t, 0)
		began := time.Now()
		for range maxConnections {
			listener.send("POST / HTTP/1.1\r\n")
		}
		assert.Equal(t, http.StatusOK, <-listener.send("GET /healthz HTTP/1.1\r\nHost: epilog\r\n\r\n"))
		assert.Equal(t, headerTimeout, time.Since(began))
		assert.NoError(t, stop())
	})
}

func TestDrain(t *testing.T) {
	for name, tc := range map[string]struct {
		work time.Duration
		rest string
		want int
		err  error
	}{
		"short work finishes":         {drainFor / 2, "\r\n", 200, nil},
		"long work is handed back":    {time.Hour, "\r\n", 503, nil},
		"a stalled sender is cut off": {0, "Content-Length: 2\r\n\r\n{", 0, context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				listener, stop := serve(t, tc.work)
				status := listener.send("POST / HTTP/1.1\r\n" + pingHeaders + tc.rest)
				synctest.Wait()
				assert.ErrorIs(t, stop(), tc.err)
				assert.Equal(t, tc.want, <-status)
			})
		})
	}
}

func TestNotReadyOnceStopping(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for path, want := range map[string]int{"/healthz": 200, "/readyz": 503} {
		assert.HTTPStatusCode(t, withProbes(ctx, nil), http.MethodGet, path, nil, want)
	}
}
