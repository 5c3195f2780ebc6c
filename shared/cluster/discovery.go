package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
)

// How long discovery is believed. A CRD may be installed, upgraded or removed at any time.
const (
	servedFor    = 5 * time.Minute
	notServedFor = 2 * time.Second
)

// resource is where the API server keeps a kind.
type resource struct {
	schema.GroupVersionResource
	namespaced bool
}

var builtIn = map[schema.GroupKind]resource{
	object.PodKind:       {schema.GroupVersionResource{Version: "v1", Resource: "pods"}, true},
	object.NamespaceKind: {schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, false},
	object.JobKind:       {schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}, true},
}

type resourceCache struct {
	mu      sync.Mutex
	entries map[schema.GroupKind]discovered
}

type discovered struct {
	resource resource
	err      error
	expires  time.Time
}

// Version returns the version in which epilog reads and writes the kind, or the cause fault.NotServed.
func (c *Client) Version(ctx context.Context, kind schema.GroupKind) (string, error) {
	found, err := c.resource(ctx, kind)
	return found.Version, err
}

// collection starts a request about a kind in a namespace, or in all of them ("").
func (c *Client) collection(ctx context.Context, verb string, kind schema.GroupKind, namespace string) (*rest.Request, error) {
	found, err := c.resource(ctx, kind)
	if err != nil {
		return nil, err
	}
	return c.rest.Verb(verb).AbsPath(apiPath(found.GroupVersion())).
		NamespaceIfScoped(namespace, found.namespaced && namespace != "").Resource(found.Resource), nil
}

// item starts a request about one object.
func (c *Client) item(ctx context.Context, verb string, ref object.Ref) (*rest.Request, error) {
	if err := ref.Validate(); err != nil {
		return nil, fault.New(fault.Invalid, "%v", err)
	}
	request, err := c.collection(ctx, verb, ref.Kind, ref.Namespace)
	if err != nil {
		return nil, err
	}
	return request.Name(ref.Name), nil
}

func (c *Client) resource(ctx context.Context, kind schema.GroupKind) (resource, error) {
	if known, ok := builtIn[kind]; ok {
		return known, nil
	}
	c.resources.mu.Lock()
	entry := c.resources.entries[kind]
	c.resources.mu.Unlock()
	if c.now().Before(entry.expires) {
		return entry.resource, entry.err
	}

	found, err := c.discover(ctx, kind)
	switch {
	case err == nil:
		c.remember(kind, discovered{resource: found, expires: c.now().Add(servedFor)})
	case fault.Is(err, fault.NotServed):
		err = notServed(kind)
		c.remember(kind, discovered{err: err, expires: c.now().Add(notServedFor)})
	}
	return found, err
}

func (c *Client) remember(kind schema.GroupKind, entry discovered) {
	c.resources.mu.Lock()
	defer c.resources.mu.Unlock()
	if c.resources.entries == nil {
		c.resources.entries = map[schema.GroupKind]discovered{}
	}
	c.resources.entries[kind] = entry
}

// noting passes an error on, and drops what discovery said if the error contradicts it.
func (c *Client) noting(kind schema.GroupKind, err error) error {
	// An owner's API may be a tenant's own, whose trouble must not make the others wait.
	if _, core := builtIn[kind]; !core && kind != object.WorkloadKind && fault.Is(err, fault.Throttled) && fault.Of(err).OneKind {
		return fault.New(fault.ServerError, "the API server is not ready to serve %s (429)", kind)
	}
	if !fault.Is(err, fault.NotServed) {
		return err
	}
	c.remember(kind, discovered{})
	return notServed(kind)
}

func notServed(kind schema.GroupKind) error {
	if kind == object.WorkloadKind {
		return fault.New(fault.NotServed, "this cluster has no Kueue Workload API")
	}
	return fault.New(fault.NotServed, "this cluster does not serve %s", kind)
}

// discover prefers the version that the kind is stored in. Any other passes through a
// conversion webhook, which is down when Kueue is, and can lose fields on a write.
func (c *Client) discover(ctx context.Context, kind schema.GroupKind) (resource, error) {
	versions, err := c.versions(ctx, kind.Group)
	if err != nil {
		return resource{}, err
	}
	var fallback resource
	for _, version := range versions {
		groupVersion := schema.GroupVersion{Group: kind.Group, Version: version}
		var list metav1.APIResourceList
		// While a CRD changes, its group may still list a version that is gone.
		if err := c.getJSON(ctx, apiPath(groupVersion), &list); err != nil && !fault.Is(err, fault.NotServed) {
			return resource{}, err
		}
		for _, api := range list.APIResources {
			if api.Kind != kind.Kind || strings.Contains(api.Name, "/") {
				continue
			}
			found := resource{groupVersion.WithResource(api.Name), api.Namespaced}
			if api.StorageVersionHash == storageHash(groupVersion.WithKind(kind.Kind)) {
				return found, nil
			}
			if fallback.Empty() {
				fallback = found
			}
		}
	}
	if fallback.Empty() {
		return resource{}, notServed(kind)
	}
	return fallback, nil
}

// versions returns a group's versions, the preferred one first.
func (c *Client) versions(ctx context.Context, group string) ([]string, error) {
	if group == "" {
		return []string{"v1"}, nil
	}
	if (object.Ref{Name: group}).Validate() != nil {
		return nil, fault.New(fault.NotServed, "no such group")
	}
	var served metav1.APIGroup
	if err := c.getJSON(ctx, "/apis/"+group, &served); err != nil {
		return nil, err
	}
	versions := make([]string, len(served.Versions))
	for i, v := range served.Versions {
		versions[i] = v.Version
	}
	return versions, nil
}

func (c *Client) getJSON(ctx context.Context, path string, into runtime.Object) error {
	body, err := send(ctx, c.rest.Get().AbsPath(path))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, into); err != nil {
		return unreadable(err)
	}
	return nil
}

// storageHash is what discovery publishes for a kind stored in that version.
// Matching it spares epilog the permission to read CRDs.
func storageHash(kind schema.GroupVersionKind) string {
	sum := sha256.Sum256([]byte(kind.Group + "/" + kind.Version + "/" + kind.Kind))
	return base64.StdEncoding.EncodeToString(sum[:8])
}

func apiPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return "/apis/" + version.String()
}
