// Package cluster speaks to the API server: consistent reads, watches and guarded writes.
//
// It keeps no objects. Every error that it returns is a *fault.Error.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/epilog-k8s/epilog/shared/fault"
)

const (
	// requestTimeout is a little over the API server's own, so that its more telling answer arrives first.
	requestTimeout = 65 * time.Second
	checkTimeout   = 10 * time.Second

	acceptMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," +
		"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// Client is a connection to one cluster. It is safe for concurrent use.
type Client struct {
	rest      *rest.RESTClient
	host      string
	resources resourceCache
	dryRun    bool
	skew      atomic.Int64
	now       func() time.Time
}

// New returns a client. It makes no request.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), metav1.AddMetaToScheme(scheme)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeJSON
	config.WarningHandler = rest.NoWarnings{}
	// The engine's limiter follows the server's own flow control, which a fixed rate cannot.
	config.QPS = -1

	c := &Client{host: config.Host, now: time.Now}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return skewMeter{next, &c.skew} })
	var err error
	if c.rest, err = rest.RESTClientFor(config); err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return c, nil
}

// Host returns the API server's address.
func (c *Client) Host() string { return c.host }

// Check finds out quickly whether the API server answers and knows the caller.
func (c *Client) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	// Flow control comes after authentication, so even its refusal shows both.
	if _, err := send(ctx, c.rest.Get().AbsPath("/api")); err != nil && !fault.Is(err, fault.Throttled) {
		return fmt.Errorf("cannot use the cluster at %s: %w", c.host, err)
	}
	return nil
}

// do makes a request once. Whether to repeat it is for the caller to say, after reading again.
func do(ctx context.Context, request *rest.Request) rest.Result {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return request.MaxRetries(0).Do(ctx)
}

func send(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := do(ctx, request)
	if err := result.Error(); err != nil {
		return nil, fault.FromAPI(err)
	}
	body, _ := result.Raw() // its error was handled above
	return body, nil
}

func unreadable(err error) error {
	return fault.New(fault.ServerError, "cannot read the API server's answer: %v", err)
}
