package cluster

import (
	"net/http"
	"sync/atomic"
	"time"
)

// tolerance is well above the error of a Date header, which has whole seconds and takes time to arrive.
const tolerance = 5 * time.Second

var started = time.Now()

// monotonic returns t by a clock that nobody can set, so that a skew stays true when this machine's clock jumps.
func monotonic(t time.Time) time.Time { return started.Round(0).Add(t.Sub(started)) }

// Now returns the time by the API server's clock, if this machine's is noticeably off. A clock that
// ran minutes fast would end retentions and --min-age early. Before the first answer it cannot know.
func (c *Client) Now() time.Time {
	local := time.Now()
	if server := monotonic(local).Add(time.Duration(c.skew.Load())); server.Sub(local).Abs() >= tolerance {
		return server
	}
	return local
}

// skewMeter keeps the least that the API server's clock can be ahead by, or 0 before the first answer.
type skewMeter struct {
	http.RoundTripper
	skew *atomic.Int64
}

func (m skewMeter) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := m.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	// A server error may be a load balancer's, dated by a clock that stamps no objects.
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil && response.StatusCode < http.StatusInternalServerError {
		m.skew.Store(int64(revisedSkew(time.Duration(m.skew.Load()), monotonic(sent), date, monotonic(time.Now()))))
	}
	return response, nil
}

// revisedSkew allows for an answer that was dated at any time during the wait. Taking the
// least skew that fits can only make things late, and a slow answer spoils no better measure.
func revisedSkew(known time.Duration, sent, date, received time.Time) time.Duration {
	least, most := date.Sub(received), date.Add(time.Second).Sub(sent)
	if known == 0 || known < least || known > most {
		return least
	}
	return known
}
