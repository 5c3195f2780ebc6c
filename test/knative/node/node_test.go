package node

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var value T
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return &value
}

func TestEnvironment(t *testing.T) {
	pod := parse[corev1.Pod](t, `{metadata: {name: p, namespace: ns}, status: {podIP: 10.244.0.2}}`)
	always := []string{"HOSTNAME=p", "KUBERNETES_SERVICE_HOST=10.96.0.1", "KUBERNETES_SERVICE_PORT=443"}
	read := func(source dataSource) (map[string]string, error) {
		switch {
		case source.name == "absent":
			return nil, errors.New("not found")
		case source.secret:
			return map[string]string{"KEY": "secret"}, nil
		default:
			return map[string]string{"key": "plain"}, nil
		}
	}
	for _, tc := range []struct {
		name, container, failure string
		want                     []string
	}{
		{name: "a value", container: `env: [{name: A, value: "b c"}]`, want: []string{"A=b c"}},
		{name: "a field", container: `env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]`, want: []string{"IP=10.244.0.2"}},
		{name: "a key", container: `env: [{name: A, valueFrom: {configMapKeyRef: {name: c, key: key}}}]`, want: []string{"A=plain"}},
		{name: "a key that is not there", container: `env: [{name: A, valueFrom: {configMapKeyRef: {name: c, key: other}}}]`},
		{name: "a whole Secret", container: `envFrom: [{prefix: S_, secretRef: {name: s}}]`, want: []string{"S_KEY=secret"}},
		{name: "env beats envFrom", container: `{envFrom: [{secretRef: {name: s}}], env: [{name: KEY, value: own}]}`, want: []string{"KEY=own"}},
		{name: "an absent source", container: `envFrom: [{configMapRef: {name: absent}}]`, failure: "not found"},
		{name: "an unknown field", container: `env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]`, failure: "spec.nodeName"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := environment(pod, parse[corev1.Container](t, tc.container), read)
			if tc.failure != "" {
				assert.ErrorContains(t, err, tc.failure)
				return
			}
			require.NoError(t, err)
			assert.ElementsMatch(t, append(tc.want, always...), got)
		})
	}
}

func TestAPodsStatusFollowsItsContainers(t *testing.T) {
	start := func(c *corev1.ContainerStatus) { markRunning(c, 7) }
	pass := func(c *corev1.ContainerStatus) { c.Ready = true }
	crash := func(c *corev1.ContainerStatus) { markCrashed(c, 1) }
	containers := waitingContainers(parse[corev1.Pod](t, `spec: {containers: [{name: a}, {name: b}]}`))
	var status corev1.PodStatus

	for i, step := range []struct {
		container int
		change    func(*corev1.ContainerStatus)
		phase     corev1.PodPhase
		ready     corev1.ConditionStatus
		since     int64
	}{
		{0, start, corev1.PodRunning, corev1.ConditionFalse, 0},
		{0, pass, corev1.PodRunning, corev1.ConditionFalse, 0},
		{1, pass, corev1.PodRunning, corev1.ConditionTrue, 2},
		{1, crash, corev1.PodRunning, corev1.ConditionFalse, 3},
		{0, markSucceeded, corev1.PodRunning, corev1.ConditionFalse, 3},
		{1, markSucceeded, corev1.PodSucceeded, corev1.ConditionFalse, 3},
	} {
		step.change(&containers[step.container])
		setContainers(&status, containers, metav1.Unix(int64(i), 0))

		assert.Equal(t, step.phase, status.Phase, "step %d", i)
		assert.Contains(t, status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: step.ready, LastTransitionTime: metav1.Unix(step.since, 0)}, "step %d", i)
	}
}

func TestOnlyASleepEnds(t *testing.T) {
	lifetime, ends := sleepTime([]string{"sleep", "2"})
	assert.True(t, ends)
	assert.Equal(t, 2*time.Second, lifetime)

	for _, command := range [][]string{nil, {"2"}, {"sleep", "infinity"}} {
		_, ends := sleepTime(command)
		assert.False(t, ends, command)
	}
}

func TestActionURL(t *testing.T) {
	container := parse[corev1.Container](t, `ports: [{name: probes, containerPort: 8081}]`)
	for want, action := range map[string]corev1.HTTPGetAction{
		"http://10.244.0.2:8081/readiness": {Port: intstr.FromString("probes"), Path: "readiness"},
		"https://10.244.0.2:8443/":         {Port: intstr.FromInt32(8443), Scheme: corev1.URISchemeHTTPS},
	} {
		assert.Equal(t, want, actionURL("10.244.0.2", container, &action))
	}
}

func TestMountTable(t *testing.T) {
	mounts := []mount{{"/my tools/queue", "/ko-app/queue"}}
	const program = "/my\\040tools/queue /root/ko-app/queue none rbind\n"

	assert.Equal(t, program, mountTable("/root", false, mounts))
	assert.Equal(t, "/root /root none bind,ro\n"+program, mountTable("/root", true, mounts))
}

func TestSandboxesHaveAddressesOfTheirOwn(t *testing.T) {
	taken := map[string]bool{nodeIP: true}
	for number := range uint32(1000) {
		ip := sandboxNumber(number + 1).ip
		require.False(t, taken[ip], ip)
		require.True(t, netip.MustParsePrefix("10.244.0.0/16").Contains(netip.MustParseAddr(ip)), ip)
		taken[ip] = true
	}
}
