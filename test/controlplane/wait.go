package controlplane

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"time"
)

const (
	pollInterval = 50 * time.Millisecond
	// patience is generous because a small machine may be starting several clusters.
	patience = 2 * time.Minute
)

// A check returns nil once something has come about, and until then says why not.
type check func(context.Context) error

// eventually repeats a check until it passes. On giving up, it reports the last
// reason, which says more than a bare deadline does.
func eventually(ctx context.Context, passes check) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := passes(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (last check: %w)", context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}

// all passes when every check does, trying them in order.
func all(checks ...check) check {
	return func(ctx context.Context) error {
		for _, passes := range checks {
			if err := passes(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// answers passes when one of the cluster's servers returns 200 for a URL.
func (c *Cluster) answers(url string) check {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.certificate.certPEM)
	httpClient := &http.Client{
		Timeout:   5 * time.Second,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
	}
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := httpClient.Do(request)
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			_ = response.Body.Close()
			return fmt.Errorf("get %s: %s", url, response.Status)
		}
		return response.Body.Close()
	}
}
