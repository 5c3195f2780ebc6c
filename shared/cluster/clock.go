package cluster

import (
	"net/http"
	"sync/atomic"
	"time"
)

// tolerance is well above the error of a Date header, which has whole seconds and takes time to arrive.
const tolerance = 5 * time.Second

// Now returns the time by the API server's clock, if this machine's is noticeably
// off. A clock that ran minutes fast would end retentions and --min-age early.
func (c *Client) Now() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

// skewMeter compares the Date of each answer with the local time.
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
	// A slow answer could have been dated at any time during the wait.
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil && time.Since(sent) < tolerance/2 {
		skew := time.Until(date)
		if skew.Abs() < tolerance {
			skew = 0
		}
		m.skew.Store(int64(skew))
	}
	return response, nil
}
