package integration

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/test/product"
)

func TestObservingNeedsNoPermissionToWriteState(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		as         string
		configMaps int
	}{
		"a reader with no ConfigMap":            {"reader", 0},
		"a reader with one that it cannot edit": {"reader", 1},
		"an administrator creates none either":  {"", 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.createExpired(3)
			s.allowReading()
			if tc.configMaps > 0 {
				require.NoError(t, s.Client.Create(t.Context(), s.stateObject()))
			}
			flags := slices.Concat(preview, []string{"--handlers=workloadgc", shortRequests})
			if tc.as != "" {
				flags = append(flags, "--as", tc.as)
			}
			epilog := s.serve(flags...)

			follow(t, epilog, product.Ping())
			epilog.Stop()

			assert.Len(t, inState(epilog.Process, handler.Planned), 3, "the place is kept in memory")
			var stored corev1.ConfigMapList
			require.NoError(t, s.Client.List(t.Context(), &stored, client.InNamespace(s.Namespace)))
			assert.Len(t, stored.Items, tc.configMaps)
		})
	}
}

func (s *scene) stateObject() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: state.ObjectName(collector)}}
}

func TestOnlyAllowedServiceAccountsMaySend(t *testing.T) {
	s := newScene(t)
	token := func(name string, audiences ...string) string {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name}}
		require.NoError(t, client.IgnoreAlreadyExists(s.Client.Create(t.Context(), account)))
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}
		require.NoError(t, s.Client.SubResource("token").Create(t.Context(), account, request))
		return request.Status.Token
	}
	function := s.function(collector, "--oidc-audience=epilog", "--oidc-subjects=system:serviceaccount:"+s.Namespace+":trigger")

	for name, tc := range map[string]struct {
		token string
		want  int
	}{
		"the Trigger":                  {token("trigger", "epilog"), http.StatusOK},
		"another account":              {token("other", "epilog"), http.StatusForbidden},
		"another audience":             {token("trigger", "chat"), http.StatusUnauthorized},
		"a token for the API server":   {token("trigger"), http.StatusUnauthorized},
		"something that is no token":   {"garbled", http.StatusUnauthorized},
		"a sender without credentials": {"", http.StatusUnauthorized},
	} {
		function.Token = tc.token
		assert.Equal(t, tc.want, function.Post(product.Ping()).Status, name)
	}
}

func TestEventsLandOnlyOnSurvivors(t *testing.T) {
	s, l := newScene(t), newLeftovers()
	s.create(l.all()...)
	epilog := s.serve(apply...)

	follow(t, epilog, product.Ping())
	epilog.Stop()

	var events corev1.EventList
	require.NoError(t, s.Client.List(t.Context(), &events, client.InNamespace(s.Namespace)))
	reasons := map[corev1.ObjectReference]string{}
	for _, e := range events.Items {
		reasons[e.InvolvedObject] = e.Reason
	}
	slice := s.get(l.oldSlice)
	assert.Equal(t, map[corev1.ObjectReference]string{
		{APIVersion: "v1", Kind: "Pod", Namespace: s.Namespace, Name: "failed", UID: s.get(l.failed).GetUID()}:          "Replaced",
		{APIVersion: slice.GetAPIVersion(), Kind: "Workload", Namespace: s.Namespace, Name: "old", UID: slice.GetUID()}: "WorkloadSliceReplaced",
	}, reasons)
}
