package integration

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
	"github.com/epilog-k8s/epilog/test/stage"
)

var workloads = schema.GroupResource{Group: object.WorkloadKind.Group, Resource: "workloads"}

// scene is a test's namespace, and the tap through which its epilog reaches the cluster.
type scene struct {
	*stage.Stage
	t       *testing.T
	cluster *controlplane.Cluster
	tap     *controlplane.Tap
}

// newScene starts a parallel test on the common cluster.
func newScene(t *testing.T) *scene {
	t.Helper()
	t.Parallel()
	return sceneOn(t, commonCluster(t))
}

// together plays scenes on the common cluster all at once, which suits those that mostly wait.
func together(t *testing.T, plays map[string]func(*scene)) {
	t.Helper()
	t.Parallel()
	var playing sync.WaitGroup
	for name, play := range plays {
		playing.Go(func() { t.Run(name, func(t *testing.T) { play(sceneOn(t, commonCluster(t))) }) })
	}
	playing.Wait()
}

func sceneOn(t *testing.T, cluster *controlplane.Cluster) *scene {
	t.Helper()
	return sceneNamed(t, cluster, "test-"+rand.String(8))
}

func sceneNamed(t *testing.T, cluster *controlplane.Cluster, name string) *scene {
	t.Helper()
	namespace, err := stage.New(t.Context(), cluster.Client, name)
	require.NoError(t, err)
	tap, err := cluster.Tap()
	require.NoError(t, err)
	t.Cleanup(tap.Close)
	return &scene{Stage: namespace, t: t, cluster: cluster, tap: tap}
}

func (s *scene) start(command string, flags ...string) *product.Process {
	s.t.Helper()
	return product.Start(s.t, append([]string{command}, s.aimed(flags)...)...)
}

func (s *scene) sweep(flags ...string) *product.Process {
	s.t.Helper()
	epilog := s.start("sweep", flags...)
	epilog.Wait()
	return epilog
}

// run returns once epilog is sure to see every later change.
func (s *scene) run(flags ...string) *product.Process {
	s.t.Helper()
	epilog := s.start("run", flags...)
	epilog.AwaitLog("msg=watching")
	return epilog
}

func (s *scene) serve(flags ...string) *product.Server {
	s.t.Helper()
	return product.Serve(s.t, s.aimed(flags)...)
}

func (s *scene) aimed(flags []string) []string {
	return s.connected(append([]string{"-o", "json"}, flags...))
}

func (s *scene) function(name string, flags ...string) *product.Server {
	s.t.Helper()
	return product.Function(s.t, name, nil, s.connected(flags)...)
}

func (s *scene) connected(flags []string) []string {
	return append([]string{"--kubeconfig", s.tap.Kubeconfig, "-n", s.Namespace, "--state-namespace", s.Namespace}, flags...)
}

// allowReading lets the user "reader" read all of the namespace, and write nothing.
func (s *scene) allowReading() {
	s.t.Helper()
	s.allow("reader", []string{"get", "list"}, "*")
}

// allow gives a user verbs on resources of the namespace, which must be enough to preview it while it is empty.
func (s *scene) allow(user string, verbs []string, resources ...string) {
	s.t.Helper()
	s.grant(user, user, verbs, resources...)
	s.await("the role allows a preview", func() bool { return s.sweep("--as", user).Wait() == 0 })
}

// grant binds a new role to a user. It takes effect a moment later.
func (s *scene) grant(role, user string, verbs []string, resources ...string) {
	s.t.Helper()
	meta := metav1.ObjectMeta{Namespace: s.Namespace, Name: role}
	require.NoError(s.t, s.Client.Create(s.t.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"*"}, Resources: resources, Verbs: verbs},
	}}))
	require.NoError(s.t, s.Client.Create(s.t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}))
}

// hold keeps back epilog's next request of that method about the named object.
func (s *scene) hold(method, name string) *controlplane.Hold {
	return s.tap.Hold(func(r *http.Request) bool {
		return r.Method == method && path.Base(strings.TrimSuffix(r.URL.Path, "/status")) == name
	})
}

func (s *scene) create(builders ...fixture.Builder) {
	s.t.Helper()
	require.NoError(s.t, s.Create(s.t.Context(), builders...))
}

func (s *scene) get(b fixture.Builder) *unstructured.Unstructured {
	s.t.Helper()
	obj, err := s.Get(s.t.Context(), b)
	require.NoError(s.t, err)
	return obj
}

func (s *scene) gone(b fixture.Builder) bool {
	s.t.Helper()
	_, err := s.Get(s.t.Context(), b)
	require.NoError(s.t, client.IgnoreNotFound(err))
	return apierrors.IsNotFound(err)
}

// versions returns the resourceVersion of each object, which any write changes.
func (s *scene) versions(builders ...fixture.Builder) map[string]string {
	s.t.Helper()
	versions := map[string]string{}
	for _, b := range builders {
		obj := s.get(b)
		versions[obj.GetKind()+"/"+obj.GetName()] = obj.GetResourceVersion()
	}
	return versions
}

// written returns the names of the users' objects that epilog has tried to change, each once.
func (s *scene) written() []string {
	names := sets.New[string]()
	for _, write := range s.tap.Writes() {
		if at := write.URL.Path; !strings.Contains(at, "/configmaps") && !strings.HasSuffix(at, "/events") {
			names.Insert(path.Base(strings.TrimSuffix(at, "/status")))
		}
	}
	return sets.List(names)
}

func (s *scene) patch(b fixture.Builder, mergePatch string) error {
	obj, err := s.Get(s.t.Context(), b)
	if err != nil {
		return err
	}
	return s.Client.Patch(s.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(mergePatch)))
}

// deny has a policy named after the namespace refuse some requests about Workloads.
func (s *scene) deny(operation admissionv1.OperationType, celCondition, message string) (undo func() error) {
	s.t.Helper()
	undo, err := s.cluster.Deny(s.t.Context(), s.Namespace, workloads, operation, s.Namespace, celCondition, message)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, undo()) })
	return undo
}

func (s *scene) await(what string, happened func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(product.Patience); !happened(); time.Sleep(product.Poll) {
		require.True(s.t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// reported returns each finding as "applied release Pod/failed Replaced".
func reported(epilog *product.Process) []string {
	var lines []string
	for _, f := range epilog.Findings() {
		lines = append(lines, fmt.Sprintf("%s %s %s/%s %s", f.State, f.Action, f.Kind, f.Name, f.Reason))
	}
	return lines
}

// inState returns the findings that got that far.
func inState(epilog *product.Process, state handler.State) []handler.Finding {
	return slices.DeleteFunc(epilog.Findings(), func(f handler.Finding) bool { return f.State != state })
}

func awaitReport(epilog *product.Process, lines ...string) {
	for _, line := range lines {
		epilog.Await("it reported "+line, func() bool { return slices.Contains(reported(epilog), line) })
	}
}
