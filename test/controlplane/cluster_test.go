package controlplane_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueuev1beta1 "sigs.k8s.io/kueue/apis/kueue/v1beta1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

const queueLabel = "kueue.x-k8s.io/queue-name"

var oneCPU = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}

// TestCluster shares one cluster, so scenarios that disturb it come last.
func TestCluster(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a control plane")
	}
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, cluster.Stop())
		require.NoFileExists(t, cluster.Kubeconfig)
	})

	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *controlplane.Cluster)
	}{
		{"enforces RBAC and issues tokens", testIdentities},
		{"plays the kubelet and counts its requests", testKubelet},
		{"refuses writes until undone", testRefusals},
		{"collects garbage", testGarbageCollector},
		{"runs Kueue", testKueue},
		{"changes the Workload API", testWorkloadAPIs},
		{"restarts the API server", testRestart},
	} {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(t, cluster) })
	}
}

func TestCancelledStartLeavesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a control plane")
	}
	_, err := controlplane.Tool(t.Context(), "etcd") // Keep a first installation out of the deadline.
	require.NoError(t, err)
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()

	_, err = controlplane.Start(ctx, controlplane.Options{})
	require.Error(t, err)
	left, err := os.ReadDir(tmp)
	require.NoError(t, err)
	require.Empty(t, left)
}

func testIdentities(t *testing.T, cluster *controlplane.Cluster) {
	ctx := t.Context()
	path, err := cluster.KubeconfigFor("alice", "team-a")
	require.NoError(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", path)
	require.NoError(t, err)
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	require.ErrorContains(t, err, `User "alice" cannot list`)

	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "robot"}}
	require.NoError(t, cluster.Client.Create(ctx, account))
	var request authenticationv1.TokenRequest
	require.NoError(t, cluster.Client.SubResource("token").Create(ctx, account, &request))
	config.Impersonate.UserName, config.Impersonate.Groups = "", nil
	config.BearerToken = request.Status.Token
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	require.ErrorContains(t, err, `User "system:serviceaccount:default:robot" cannot list`)
}

func testKubelet(t *testing.T, cluster *controlplane.Cluster) {
	ctx := t.Context()
	pod := newPod("default", "failing")
	require.NoError(t, cluster.Client.Create(ctx, pod))
	require.NoError(t, cluster.Bind(ctx, pod.Namespace, pod.Name))
	require.NoError(t, cluster.SetPhase(ctx, pod.Namespace, pod.Name, corev1.PodRunning))
	require.NoError(t, cluster.SetPhase(ctx, pod.Namespace, pod.Name, corev1.PodFailed))

	require.NoError(t, cluster.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod))
	assert.Equal(t, corev1.PodFailed, pod.Status.Phase)
	var conditions []string
	for _, condition := range pod.Status.Conditions {
		conditions = append(conditions, string(condition.Type)+"="+string(condition.Status)+" "+condition.Reason)
	}
	assert.ElementsMatch(t, []string{"PodScheduled=True ", "Ready=False PodFailed", "ContainersReady=False PodFailed"}, conditions)

	requests, err := cluster.Requests(ctx)
	require.NoError(t, err)
	assert.Equal(t, 4, requests.Writes("pods"))
	assert.Equal(t, 2, requests.Count("pods", "PUT"))
}

func testRefusals(t *testing.T, cluster *controlplane.Cluster) {
	ctx := t.Context()
	pods := corev1.Resource("pods")
	inside, outside := newPod("default", "guarded"), newPod("kube-public", "guarded")
	require.NoError(t, cluster.Client.Create(ctx, inside))
	require.NoError(t, cluster.Client.Create(ctx, outside))
	run := func(pod *corev1.Pod) error { return cluster.SetPhase(ctx, pod.Namespace, pod.Name, corev1.PodRunning) }

	for _, tc := range []struct {
		name    string
		refuse  func() (undo func() error, err error)
		wantErr string
	}{{
		name: "policy",
		refuse: func() (func() error, error) {
			return cluster.Deny(ctx, "guard", pods, admissionregistrationv1.Update, "default", `object.metadata.name == "guarded"`, "hands off")
		},
		wantErr: "hands off",
	}, {
		name:    "dead webhook",
		refuse:  func() (func() error, error) { return cluster.DeadWebhook(ctx, "dead.epilog.test", pods, "default") },
		wantErr: `failed calling webhook "dead.epilog.test"`,
	}} {
		t.Run(tc.name, func(t *testing.T) {
			undo, err := tc.refuse()
			require.NoError(t, err)
			assert.ErrorContains(t, run(inside), tc.wantErr)
			assert.NoError(t, run(outside))

			require.NoError(t, undo())
			assert.NoError(t, run(inside))
		})
	}
}

func testGarbageCollector(t *testing.T, cluster *controlplane.Cluster) {
	ctx := t.Context()
	manager, err := cluster.StartControllerManager(ctx)
	if errors.Is(err, controlplane.ErrNoControllerManager) {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, manager.Stop()) })

	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "owner"}}
	require.NoError(t, cluster.Client.Create(ctx, owner))
	pod := newPod("default", "dependent")
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}
	require.NoError(t, cluster.Client.Create(ctx, pod))

	require.NoError(t, cluster.Client.Delete(ctx, owner))
	eventually(t, "the pod is collected", func() bool {
		return apierrors.IsNotFound(cluster.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod))
	})
}

func testKueue(t *testing.T, cluster *controlplane.Cluster) {
	ctx := t.Context()
	manager, err := cluster.StartKueue(ctx, controlplane.KueueOptions{})
	require.NoError(t, err)
	require.NoError(t, cluster.CreateQueue(ctx, "team-a", corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}))

	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "train", Labels: map[string]string{queueLabel: "lq"}},
		Spec:       batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: newPod("", "").Spec}},
	}
	require.NoError(t, cluster.Client.Create(ctx, job))
	require.True(t, *job.Spec.Suspend, "the mutating webhook suspends a queued Job")
	eventually(t, "the Job is admitted", func() bool {
		return cluster.Client.Get(ctx, client.ObjectKeyFromObject(job), job) == nil && !*job.Spec.Suspend
	})

	member := newPod("team-a", "member")
	member.Labels = map[string]string{queueLabel: "lq", "kueue.x-k8s.io/pod-group-name": "group"}
	require.ErrorContains(t, cluster.Client.Create(ctx, member), "vpod.kb.io", "the validating webhook wants a group's size")
	member.Annotations = map[string]string{"kueue.x-k8s.io/pod-group-total-count": "1"}

	require.NoError(t, manager.Stop())
	require.ErrorContains(t, cluster.Client.Create(ctx, member), "failed calling webhook", "Kueue is down")
	manager, err = cluster.StartKueue(ctx, controlplane.KueueOptions{Unthrottled: true, RetainFinished: new(time.Hour)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, manager.Stop()) })

	require.NoError(t, cluster.Client.Create(ctx, member))
	group := client.ObjectKey{Namespace: "team-a", Name: "group"}
	eventually(t, "the pod group is admitted", func() bool {
		var workload kueue.Workload
		return cluster.Client.Get(ctx, group, &workload) == nil && meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadAdmitted)
	})

	// Only the conversion webhook can fill in a field that v1beta2 renamed.
	queue := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: "shared"}, Spec: kueue.ClusterQueueSpec{CohortName: "all"}}
	require.NoError(t, cluster.Client.Create(ctx, queue))
	var converted kueuev1beta1.ClusterQueue
	require.NoError(t, cluster.Client.Get(ctx, client.ObjectKeyFromObject(queue), &converted))
	assert.EqualValues(t, "all", converted.Spec.Cohort)
}

func testWorkloadAPIs(t *testing.T, cluster *controlplane.Cluster) {
	ctx := t.Context()
	for _, tc := range []struct {
		name                     string
		api                      controlplane.WorkloadAPI
		wantV1beta1, wantV1beta2 bool
	}{
		{name: "none", api: controlplane.NoKueue},
		{name: "v1beta1 only", api: controlplane.V1beta1, wantV1beta1: true},
		{name: "v1beta1 stored", api: controlplane.V1beta1Stored, wantV1beta1: true, wantV1beta2: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			require.NoError(t, cluster.InstallKueueCRDs(ctx, tc.api))
			assert.Equal(t, tc.wantV1beta1, cluster.Client.List(ctx, &kueuev1beta1.WorkloadList{}) == nil, "v1beta1 is served")
			assert.Equal(t, tc.wantV1beta2, cluster.Client.List(ctx, &kueue.WorkloadList{}) == nil, "v1beta2 is served")
		})
	}
}

func testRestart(t *testing.T, cluster *controlplane.Cluster) {
	ctx := t.Context()
	kept := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "kept"}}
	require.NoError(t, cluster.Client.Create(ctx, kept))
	before := cluster.APIServerPID()

	require.NoError(t, cluster.RestartAPIServer(ctx))
	assert.NotEqual(t, before, cluster.APIServerPID())
	assert.NoError(t, cluster.Client.Get(ctx, client.ObjectKeyFromObject(kept), kept))
}

func newPod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: "main", Resources: corev1.ResourceRequirements{Requests: oneCPU}}},
		},
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 50*time.Millisecond, what)
}
