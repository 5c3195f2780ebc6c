package integration

import (
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

// explain returns what a person would read.
func (s *scene) explain(subject string, flags ...string) string {
	s.t.Helper()
	epilog := product.Run(s.t, append([]string{"explain", subject}, s.connected(flags)...)...)
	require.Zero(s.t, epilog.Wait())
	s.t.Log("\n" + epilog.Stdout())
	return epilog.Stdout()
}

// follow pastes the command in an explanation that starts with those words.
func (s *scene) follow(explanation, words string) {
	s.t.Helper()
	command := regexp.MustCompile(`(?m)  (` + words + ` .*)$`).FindStringSubmatch(explanation)
	require.NotNil(s.t, command, "no %q in\n%s", words, explanation)
	product.Paste(s.t, s.cluster.Kubeconfig, command[1])
}

func endsAGroupAsAdvised(n *tenant, verb string) {
	n.join("a", "b")
	n.begin("a", "b")
	n.end(corev1.PodFailed, "a", "b")
	n.delete("a", "b")
	explanation := n.explain("pod/a")
	require.Contains(n.t, explanation, "by design")
	require.NotContains(n.t, explanation, "due now")
	require.Len(n.t, n.pods(), 2)

	n.follow(explanation, "kubectl "+verb)

	assert.Empty(n.t, n.ending().Pods)
}

func TestExplainTellsADeadNodeFromALiveOne(t *testing.T) {
	for ready, want := range map[corev1.ConditionStatus]string{corev1.ConditionTrue: "is ready", corev1.ConditionUnknown: "is not ready"} {
		t.Run(want, func(t *testing.T) {
			s := newScene(t)
			node := &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: s.Namespace},
				Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
			}
			require.NoError(t, s.Client.Create(t.Context(), node))
			pod := fixture.PlainPod("p").Deleting()
			pod.Pod.Spec.NodeName = node.Name
			s.create(pod)

			explanation := s.explain("po/p")

			assert.Contains(t, explanation, "node "+node.Name+" "+want)
			if ready == corev1.ConditionTrue {
				assert.NotContains(t, explanation, "way out")
			} else {
				s.follow(explanation, "kubectl taint")
			}
		})
	}
}

func TestExplainNamesWhoWouldRefuseAndChangesNothing(t *testing.T) {
	denying := func(operation admissionv1.OperationType) func(*scene) string {
		return func(s *scene) string {
			s.deny(operation, "true", "not today")
			return s.Namespace
		}
	}
	for name, row := range map[string]struct {
		refuser func(*scene) (name string)
		verdict string
	}{
		"nobody":                   {func(*scene) string { return "RetentionExpired" }, "due now"},
		"a policy, of the release": {denying(admissionv1.Update), "refused"},
		"a policy, of the delete":  {denying(admissionv1.Delete), "refused"},
		"a dead webhook": {func(s *scene) string {
			undo, err := s.cluster.DeadWebhook(s.t.Context(), s.Namespace+".example.com", workloads, s.Namespace)
			require.NoError(s.t, err)
			s.t.Cleanup(func() { assert.NoError(s.t, undo()) })
			return s.Namespace + ".example.com"
		}, "refused"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			w := expired("w")
			s.create(w)
			before, refuser := s.versions(w), row.refuser(s)

			assert.Regexp(t, row.verdict+" .*"+refuser, s.explain("workload/w", apply...))

			assert.Equal(t, before, s.versions(w))
			writes := s.tap.Writes()
			for _, write := range writes {
				assert.Equal(t, metav1.DryRunAll, write.URL.Query().Get("dryRun"), write)
			}
			if row.verdict == "due now" {
				assert.True(t, slices.ContainsFunc(writes, func(e controlplane.Exchange) bool {
					return e.Method == http.MethodDelete && e.Status == http.StatusOK
				}), "the delete was tried")
			}
		})
	}
}

func TestExplainAsAPluginFreesATerminatingNamespace(t *testing.T) {
	s := newScene(t)
	leaked, foreign := deletedPod("leaked"), fixture.PlainPod("foreign").Finalizers(othersFinalizer).Failed().Deleting()
	s.create(leaked, foreign)
	active := s.explain("ns/"+s.Namespace, "--handlers", "podfinalizer")
	assert.NotContains(t, active, "its own finalizer")
	assert.Contains(t, active, "sweep --handlers podfinalizer -n "+s.Namespace+" --apply --kubeconfig "+s.tap.Kubeconfig)
	require.NoError(t, s.Client.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}))

	explanation := product.Paste(t, s.cluster.Kubeconfig, "kubectl epilog explain namespace "+s.Namespace).Stdout()

	t.Log("\n" + explanation)
	assert.Contains(t, explanation, "Namespace "+s.Namespace+": Terminating")
	assert.Contains(t, explanation, "its own finalizer")
	assert.Contains(t, explanation, othersFinalizer+" is another controller's")
	s.follow(explanation, "kubectl epilog sweep")
	assert.True(t, s.gone(leaked))
	assert.Equal(t, []string{othersFinalizer}, s.get(foreign).GetFinalizers())
	assert.Contains(t, product.Paste(t, s.cluster.Kubeconfig, "kubectl epilog --help").Stdout(), "kubectl epilog [command]")
}
