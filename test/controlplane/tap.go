package controlplane

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// Tap stands between one client and the API server. It shows that client's
// requests apart from everyone else's, and can hold one back to stage a race.
type Tap struct {
	// Kubeconfig is the path of an administrator's kubeconfig that leads through the tap.
	Kubeconfig string

	server    *httptest.Server
	mu        sync.Mutex
	exchanges []Exchange
	holds     []*Hold

	shift, lag atomic.Int64
}

// Exchange is a request that the API server has begun to answer.
type Exchange struct {
	Method string
	URL    url.URL
	Status int
	// At is when the answer began, and RetryAfter the wait that it asked for.
	At         time.Time
	RetryAfter time.Duration
}

// Hold is a request that a tap keeps back.
type Hold struct {
	matches  func(*http.Request) bool
	every    bool
	arrived  atomic.Bool
	released chan struct{}
}

// Arrived reports whether the client has sent the request.
func (h *Hold) Arrived() bool { return h.arrived.Load() }

// Release lets the request go on. Call it once.
func (h *Hold) Release() { close(h.released) }

// Tap starts a tap, which the caller must close.
func (c *Cluster) Tap() (*Tap, error) {
	target, err := url.Parse(c.Config.Host)
	if err != nil {
		return nil, fmt.Errorf("start tap: %w", err)
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Config)) // The client brings its own token.
	if err != nil {
		return nil, fmt.Errorf("start tap: %w", err)
	}
	tap := &Tap{}
	tap.server = httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(request *httputil.ProxyRequest) {
			tap.delay(request.In)
			request.SetURL(target)
		},
		ModifyResponse: func(response *http.Response) error {
			tap.record(response)
			tap.distort(response)
			return nil
		},
		// Drop the connection, as an API server that is away does.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     silent,
	})
	tap.server.Config.ErrorLog = silent
	pair, err := tls.X509KeyPair(c.certificate.certPEM, c.certificate.keyPEM)
	if err != nil {
		return nil, fmt.Errorf("start tap: %w", err)
	}
	tap.server.TLS, tap.server.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{pair}}, true
	tap.server.StartTLS()

	if tap.Kubeconfig, err = c.writeKubeconfig(tap.server.URL, ""); err != nil {
		tap.Close()
		return nil, err
	}
	return tap, nil
}

// silent spares a test's output the news that its client was stopped in mid-request.
var silent = log.New(io.Discard, "", 0)

// Close breaks the tap's connections and stops it.
func (t *Tap) Close() {
	t.server.CloseClientConnections()
	t.server.Close()
}

// Hold keeps back the next request that matches, until it is released or its client gives up.
func (t *Tap) Hold(matches func(*http.Request) bool) *Hold { return t.hold(matches, false) }

// HoldAll is Hold for every request that matches.
func (t *Tap) HoldAll(matches func(*http.Request) bool) *Hold { return t.hold(matches, true) }

// ShiftClock adds to the Date of later answers. To the client, its own clock is then off by the opposite.
func (t *Tap) ShiftClock(by time.Duration) { t.shift.Store(int64(by)) }

// Lag keeps each later answer back for that long, after it has been dated.
func (t *Tap) Lag(by time.Duration) { t.lag.Store(int64(by)) }

func (t *Tap) hold(matches func(*http.Request) bool, every bool) *Hold {
	t.mu.Lock()
	defer t.mu.Unlock()
	hold := &Hold{matches: matches, every: every, released: make(chan struct{})}
	t.holds = append(t.holds, hold)
	return hold
}

// Exchanges returns the requests so far.
func (t *Tap) Exchanges() []Exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.exchanges)
}

// Writes returns the attempts so far to change something.
func (t *Tap) Writes() []Exchange {
	return slices.DeleteFunc(t.Exchanges(), func(e Exchange) bool { return e.Method == http.MethodGet })
}

func (t *Tap) delay(request *http.Request) {
	t.mu.Lock()
	holds := slices.Clone(t.holds)
	t.mu.Unlock()
	for _, hold := range holds {
		if hold.matches(request) && (hold.arrived.CompareAndSwap(false, true) || hold.every) {
			select {
			case <-hold.released:
			case <-request.Context().Done():
			}
		}
	}
}

func (t *Tap) record(response *http.Response) {
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")) // Most answers have none.
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exchanges = append(t.exchanges, Exchange{
		Method: response.Request.Method, URL: *response.Request.URL, Status: response.StatusCode,
		At: time.Now(), RetryAfter: time.Duration(seconds) * time.Second,
	})
}

func (t *Tap) distort(response *http.Response) {
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		response.Header.Set("Date", date.Add(time.Duration(t.shift.Load())).Format(http.TimeFormat))
	}
	time.Sleep(time.Duration(t.lag.Load()))
}
