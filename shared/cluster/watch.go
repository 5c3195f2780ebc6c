package cluster

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
)

// watchFor is how long one watch request lasts. Ending it uncovers a connection that died in silence.
const watchFor = 5 * time.Minute

// Feed is a position in the stream of changes to one kind.
type Feed struct {
	Kind      schema.GroupKind
	Namespace string
	Selector  string
	// Revision is the last one seen. Watch advances it.
	Revision string
}

// Notification is one change to one object.
type Notification struct {
	Type watch.EventType
	// Object is the whole object, and APIVersion and Ref are read from it.
	Object     []byte
	APIVersion string
	Ref        object.Ref
}

// SkipToNow moves the feed to the present, without reading the objects that exist.
func (c *Client) SkipToNow(ctx context.Context, feed *Feed) error {
	page, err := c.List(ctx, object.ListOptions{Kind: feed.Kind, Namespace: feed.Namespace, Limit: 1, MetadataOnly: true})
	if err == nil {
		feed.Revision = page.Revision
	}
	return err
}

// Watch passes on the changes after the feed's revision until the server ends
// the request. The cause fault.Expired means that some can no longer be had.
func (c *Client) Watch(ctx context.Context, feed *Feed, notify func(Notification)) error {
	ctx, cancel := context.WithTimeout(ctx, watchFor+requestTimeout)
	defer cancel()
	request, err := c.collection(ctx, http.MethodGet, feed.Kind, feed.Namespace)
	if err != nil {
		return err
	}
	request.Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", feed.Revision).Param("labelSelector", feed.Selector).
		Param("timeoutSeconds", strconv.Itoa(int(watchFor.Seconds())))
	body, err := request.MaxRetries(0).Stream(ctx)
	if err != nil {
		return c.noting(feed.Kind, watchFault(err))
	}
	defer body.Close()

	for stream := jsontext.NewDecoder(body, object.JSON); ; {
		var change struct {
			Type   watch.EventType `json:"type"`
			Object jsontext.Value  `json:"object"`
		}
		if err := json.UnmarshalDecode(stream, &change); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fault.FromAPI(object.Unquoted(err))
		}
		if change.Type == watch.Error {
			return watchError(change.Object)
		}
		identity, err := object.Identify(change.Object)
		if err != nil {
			return unreadable(err)
		}
		feed.Revision = identity.ResourceVersion
		if change.Type != watch.Bookmark {
			notify(Notification{Type: change.Type, Object: change.Object, APIVersion: identity.APIVersion, Ref: identity.Ref})
		}
	}
}

func watchError(status []byte) error {
	var failure apierrors.StatusError
	if err := json.Unmarshal(status, &failure.ErrStatus); err != nil {
		return unreadable(err)
	}
	return watchFault(&failure)
}

func watchFault(err error) error {
	// A cluster restored from a backup may be behind the revision that was asked for.
	if apierrors.HasStatusCause(err, "ResourceVersionTooLarge") {
		return fault.New(fault.Expired, "the API server has not reached that revision")
	}
	return fault.FromAPI(err)
}
