package product

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

const kueueGroup = "/apis/kueue.x-k8s.io"

var discovery = map[string]string{
	kueueGroup:              `{"versions":[{"version":"v1beta2"}]}`,
	kueueGroup + "/v1beta2": `{"resources":[{"name":"workloads","kind":"Workload","namespaced":true}]}`,
}

// APIServer is just enough of one for a function's unit tests. It checks no precondition, and never pages.
type APIServer struct {
	// Kubeconfig is the path of a kubeconfig that leads to it.
	Kubeconfig string

	t       *testing.T
	mu      sync.Mutex
	objects map[string]*unstructured.Unstructured // by path; nil once deleted
	writes  []string
}

// NewAPIServer starts an empty one. intercept, if set, sees each request first, and reports whether it answered.
func NewAPIServer(t *testing.T, intercept func(http.ResponseWriter, *http.Request) bool) *APIServer {
	t.Helper()
	a := &APIServer{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), t: t, objects: map[string]*unstructured.Unstructured{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if intercept == nil || !intercept(w, r) {
			a.serve(w, r)
		}
	}))
	t.Cleanup(server.Close)
	require.NoError(t, os.WriteFile(a.Kubeconfig, fmt.Appendf(nil,
		`{"current-context":"c","contexts":[{"name":"c","context":{"cluster":"c"}}],"clusters":[{"name":"c","cluster":{"server":%q}}]}`, server.URL), 0o600))
	return a
}

// Put stores an object, given as JSON, unless it has been deleted.
func (a *APIServer) Put(text []byte) { a.store(text, false) }

func (a *APIServer) store(text []byte, deleted bool) {
	obj := &unstructured.Unstructured{}
	require.NoError(a.t, obj.UnmarshalJSON(text))
	root := "/api"
	if obj.GroupVersionKind().Group != "" {
		root = "/apis"
	}
	key := path.Join(root, obj.GetAPIVersion(), "namespaces", obj.GetNamespace(), strings.ToLower(obj.GetKind())+"s", obj.GetName())

	a.mu.Lock()
	defer a.mu.Unlock()
	if old, known := a.objects[key]; deleted || known && old == nil {
		obj = nil
	}
	a.objects[key] = obj
}

// Writes returns the writes so far to all but ConfigMaps, as "PATCH pods/name" or "POST events".
func (a *APIServer) Writes() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.writes), func(write string) bool { return strings.Contains(write, " configmaps") })
}

func (a *APIServer) serve(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if text, ok := discovery[r.URL.Path]; ok {
		fmt.Fprint(w, text)
		return
	}
	_, inNamespace, _ := strings.Cut(r.URL.Path, "/namespaces/")
	_, what, _ := strings.Cut(inNamespace, "/")
	key := strings.TrimSuffix(r.URL.Path, "/status")

	var answer any = a.objects[key]
	switch {
	case path.Dir(r.URL.Path) == "/api/v1/namespaces":
		answer = metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: inNamespace}}
	case r.Method == http.MethodGet && what != "" && !strings.Contains(what, "/"):
		answer = a.list(r)
	case r.Method != http.MethodPost && a.objects[key] == nil:
		w.WriteHeader(http.StatusNotFound)
		status := apierrors.NewNotFound(schema.GroupResource{Resource: path.Dir(what)}, path.Base(key)).Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		answer = status
	case r.Method != http.MethodGet:
		a.writes = append(a.writes, r.Method+" "+what)
		answer = a.write(r, key)
	}
	_ = json.NewEncoder(w).Encode(answer) // The client may have gone.
}

func (a *APIServer) list(r *http.Request) *unstructured.UnstructuredList {
	selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
	assert.NoError(a.t, err)
	list := &unstructured.UnstructuredList{Object: map[string]any{}}
	for _, key := range slices.Sorted(maps.Keys(a.objects)) {
		if obj := a.objects[key]; obj != nil && path.Dir(key) == r.URL.Path && selector.Matches(labels.Set(obj.GetLabels())) {
			list.Items = append(list.Items, *obj)
		}
	}
	return list
}

func (a *APIServer) write(r *http.Request, key string) *unstructured.Unstructured {
	obj, sent := a.objects[key], &unstructured.Unstructured{}
	body, err := io.ReadAll(r.Body)
	assert.NoError(a.t, err)
	if r.Header.Get("Content-Type") == string(types.JSONPatchType) {
		return a.patch(obj, body)
	}
	assert.NoError(a.t, json.Unmarshal(body, &sent.Object))
	switch {
	case r.Method == http.MethodDelete:
		a.objects[key] = nil
	case r.Method == http.MethodPost:
		obj, a.objects[path.Join(key, sent.GetName())] = sent, sent
	case r.Method == http.MethodPut:
		obj, a.objects[key] = sent, sent
	case key == r.URL.Path:
		merged, err := jsonpatch.MergePatch(encode(obj), body)
		assert.NoError(a.t, err)
		assert.NoError(a.t, obj.UnmarshalJSON(merged))
	default:
		had, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions")
		added, _, _ := unstructured.NestedSlice(sent.Object, "status", "conditions")
		assert.NoError(a.t, unstructured.SetNestedSlice(obj.Object, append(had, added...), "status", "conditions"))
	}
	obj.SetResourceVersion(strconv.Itoa(len(a.writes)))
	return obj
}

func (a *APIServer) patch(obj *unstructured.Unstructured, body []byte) *unstructured.Unstructured {
	patch, err := jsonpatch.DecodePatch(body)
	assert.NoError(a.t, err)
	patched, err := patch.Apply(encode(obj))
	assert.NoError(a.t, err)
	assert.NoError(a.t, obj.UnmarshalJSON(patched))
	obj.SetResourceVersion(strconv.Itoa(len(a.writes)))
	return obj
}
