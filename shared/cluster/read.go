package cluster

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/view"
)

const pageSize = 500

// Get reads an object's current state.
func (c *Client) Get(ctx context.Context, ref object.Ref) (object.Object, error) {
	body, err := c.GetWhole(ctx, ref)
	if err != nil {
		return nil, err
	}
	obj, err := object.Decode(ref.Kind, body)
	switch {
	case err == nil:
		return obj, nil
	case jsontext.Value(body).IsValid(object.JSON):
		return nil, view.Malformed(ref, err)
	default:
		return nil, unreadable(err)
	}
}

// GetWhole reads an object as JSON, secrets and all.
func (c *Client) GetWhole(ctx context.Context, ref object.Ref) ([]byte, error) {
	request, err := c.item(ctx, http.MethodGet, ref)
	if err != nil {
		return nil, err
	}
	body, err := send(ctx, request)
	return body, c.noting(ref.Kind, err)
}

// List implements view.Source.
func (c *Client) List(ctx context.Context, kind schema.GroupKind, namespace, token string) (view.Page, error) {
	page, err := c.page(ctx, listing{kind: kind, namespace: namespace}, token)
	// The server answers an expired token with one that goes on from the same
	// place at the current revision. A sweep needs no single point in time.
	if expired, ok := errors.AsType[*apierrors.StatusError](err); ok && expired.ErrStatus.Continue != "" {
		page, err = c.page(ctx, listing{kind: kind, namespace: namespace}, expired.ErrStatus.Continue)
	}
	return page, c.noting(kind, fault.FromAPI(err))
}

// listing is what to list.
type listing struct {
	kind                schema.GroupKind
	namespace, selector string
	metadataOnly        bool
}

// page never sets resourceVersion, which would allow a stale answer. Its errors are not yet classified.
func (c *Client) page(ctx context.Context, l listing, token string) (view.Page, error) {
	request, err := c.collection(ctx, http.MethodGet, l.kind, l.namespace)
	if err != nil {
		return view.Page{}, err
	}
	request.Param("limit", strconv.Itoa(pageSize))
	if l.selector != "" {
		request.Param("labelSelector", l.selector)
	}
	if token != "" {
		request.Param("continue", token)
	}
	switch {
	case l.metadataOnly:
		return metadataPage(ctx, l.kind, request)
	case l.kind == object.PodKind:
		return podPage(ctx, request)
	default:
		return jsonPage(ctx, l.kind, request)
	}
}

// metadataPage costs the API server a third of what whole objects do.
func metadataPage(ctx context.Context, kind schema.GroupKind, request *rest.Request) (view.Page, error) {
	var list metav1.PartialObjectMetadataList
	result := do(ctx, request.SetHeader("Accept", acceptProtobufMetadataList))
	if err := result.Error(); err != nil {
		return view.Page{}, err
	}
	if err := result.Into(&list); err != nil {
		return view.Page{}, unreadable(errors.New("it is not a list of metadata"))
	}
	page := view.Page{Objects: make([]object.Object, len(list.Items)), Next: list.Continue}
	for i := range list.Items {
		page.Objects[i] = object.FromMetadata(kind, &list.Items[i].ObjectMeta)
	}
	return page, nil
}

// podPage uses protobuf, which costs the API server a fraction of what JSON does.
func podPage(ctx context.Context, request *rest.Request) (view.Page, error) {
	var list corev1.PodList
	request.SetHeader("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON)
	result := do(ctx, request)
	if err := result.Error(); err != nil {
		return view.Page{}, err
	}
	if err := result.Into(&list); err != nil {
		return view.Page{}, unreadable(errors.New("it is not a list of pods")) // the decoder's words may quote one
	}
	page := view.Page{Objects: make([]object.Object, len(list.Items)), Next: list.Continue}
	for i := range list.Items {
		page.Objects[i] = object.FromPod(&list.Items[i])
	}
	return page, nil
}

// jsonPage decodes while it downloads, so memory does not depend on the size of the objects.
func jsonPage(ctx context.Context, kind schema.GroupKind, request *rest.Request) (view.Page, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := request.MaxRetries(0).Stream(ctx)
	if err != nil {
		return view.Page{}, err
	}
	defer body.Close()

	var list struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []object.Object `json:"items"`
	}
	item := json.UnmarshalFromFunc(func(in *jsontext.Decoder, obj *object.Object) (err error) {
		*obj, err = object.DecodeItem(kind, in)
		return err
	})
	page := &download{Reader: body}
	if err := json.UnmarshalRead(page, &list, object.JSON, json.WithUnmarshalers(item)); err != nil {
		return view.Page{}, cmp.Or(page.broken, unreadable(object.Unquoted(err)))
	}
	return view.Page{Objects: list.Items, Next: list.Metadata.Continue}, nil
}

// download tells a connection that broke, which is worth another try, from an answer that makes no sense.
type download struct {
	io.Reader
	broken error
}

func (d *download) Read(into []byte) (int, error) {
	n, err := d.Reader.Read(into)
	if !errors.Is(err, io.EOF) {
		d.broken = err
	}
	return n, err
}

// peek returns the revision and size of a listing, for the price of one object's metadata.
func (c *Client) peek(ctx context.Context, kind schema.GroupKind, namespace string) (metav1.ListMeta, error) {
	var list struct {
		Metadata metav1.ListMeta `json:"metadata"`
	}
	request, err := c.collection(ctx, http.MethodGet, kind, namespace)
	if err != nil {
		return list.Metadata, err
	}
	body, err := send(ctx, request.Param("limit", "1").SetHeader("Accept", acceptMetadataList))
	if err != nil {
		return list.Metadata, c.noting(kind, err)
	}
	if err := json.Unmarshal(body, &list, object.JSON); err != nil {
		return list.Metadata, unreadable(err)
	}
	return list.Metadata, nil
}
