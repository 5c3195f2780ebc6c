package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/test/product"
)

// side is a namespace in which one controller runs a Job. It reads from watches, so that polling costs the server nothing.
type side struct {
	t         *testing.T
	lab       *lab
	namespace string
	// ours says that jobrunner is the controller.
	ours bool
	// subject is the Job as it was created.
	subject *batchv1.Job

	jobStore, podStore, eventStore cache.Store
	history                        history
	// ended has the UIDs of the pods that the script has ended, which the watch may not show yet.
	ended sync.Map
}

func (l *lab) newSide(t *testing.T, ours bool) *side {
	t.Helper()
	s := &side{t: t, lab: l, namespace: l.nextNamespace(), ours: ours}
	require.NoError(t, l.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}))
	watches := informers.NewSharedInformerFactoryWithOptions(l.Clientset, 0, informers.WithNamespace(s.namespace))
	pods := watches.Core().V1().Pods().Informer()
	_, err := pods.AddEventHandler(&s.history)
	require.NoError(t, err)
	s.podStore, s.jobStore, s.eventStore = pods.GetStore(), watches.Batch().V1().Jobs().Informer().GetStore(), watches.Core().V1().Events().Informer().GetStore()
	watches.Start(t.Context().Done())
	watches.WaitForCacheSync(t.Context().Done())
	return s
}

func stored[T any](store cache.Store) (all []T) {
	for _, item := range store.List() {
		all = append(all, item.(T))
	}
	return all
}

func (s *side) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name}
}

// spec lays fields, written as a YAML flow mapping without its braces, over the smallest Job.
func (s *side) spec(fields string) (spec batchv1.JobSpec) {
	spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "work"}}}
	require.NoError(s.t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), &spec))
	if s.ours {
		spec.ManagedBy = new(batch.RunnerName)
	}
	return spec
}

func (s *side) create(obj client.Object) {
	s.t.Helper()
	require.NoError(s.t, s.lab.Client.Create(s.t.Context(), obj))
}

func (s *side) delete(obj client.Object, options ...client.DeleteOption) {
	s.t.Helper()
	require.NoError(s.t, client.IgnoreNotFound(s.lab.Client.Delete(s.t.Context(), obj, options...)))
}

func (s *side) submit(fields string) { s.submitAs(s.meta("job"), fields) }

func (s *side) submitAs(meta metav1.ObjectMeta, fields string) {
	s.subject = &batchv1.Job{ObjectMeta: meta, Spec: s.spec(fields)}
	s.create(s.subject)
}

func (s *side) merge(key, fields string) client.Patch {
	patch, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{%s: {%s}}", key, fields))
	require.NoError(s.t, err)
	return client.RawPatch(types.MergePatchType, patch)
}

func (s *side) edit(obj client.Object, fields string) {
	s.t.Helper()
	require.NoError(s.t, s.lab.Client.Patch(s.t.Context(), obj.DeepCopyObject().(client.Object), s.merge("spec", fields)))
}

func (s *side) editStatus(obj client.Object, fields string) {
	s.t.Helper()
	require.NoError(s.t, s.lab.Client.Status().Patch(s.t.Context(), obj.DeepCopyObject().(client.Object), s.merge("status", fields)))
}

// job returns an empty Job while the subject is not to be seen.
func (s *side) job() *batchv1.Job {
	for _, job := range stored[*batchv1.Job](s.jobStore) {
		if s.subject != nil && job.UID == s.subject.UID {
			return job
		}
	}
	return &batchv1.Job{}
}

func (s *side) await(what string, happened func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(product.Patience); !happened(); time.Sleep(product.Poll) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting in %s for %s: %d pods, %s %v", s.namespace, what, len(s.podStore.List()), summary(s.job()), s.job().Annotations)
		}
	}
}

// reaches waits until the Job's summary has all of these words, such as "failed=1" or "Suspended=True".
func (s *side) reaches(words ...string) {
	s.t.Helper()
	s.await(fmt.Sprint(words), func() bool { return s.shows(words...) })
}

func (s *side) shows(words ...string) bool {
	have := summary(s.job())
	return !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(have, word) })
}

// ends is reaches for the end of a Job: meanwhile terminating pods stop, and afterwards no finalizer is left.
func (s *side) ends(words ...string) {
	s.t.Helper()
	s.await(fmt.Sprint(words), func() bool { s.reap(); return s.shows(words...) })
	s.released()
}

func (s *side) released() {
	s.t.Helper()
	s.await("all finalizers to go", func() bool { s.reap(); return len(s.finalizers()) == 0 })
}

func (s *side) announces(reason string) {
	s.t.Helper()
	s.await("the Event "+reason, func() bool {
		return slices.ContainsFunc(stored[*corev1.Event](s.eventStore), func(e *corev1.Event) bool { return e.Reason == reason })
	})
}

func (s *side) runnablePods() []*corev1.Pod {
	return slices.DeleteFunc(stored[*corev1.Pod](s.podStore), func(pod *corev1.Pod) bool {
		_, ended := s.ended.Load(pod.UID)
		return ended || !runnable(pod) || !metav1.IsControlledBy(pod, s.subject)
	})
}

// pods waits until the Job has exactly that many runnable pods, and returns them in the order of their indexes.
func (s *side) pods(n int) (pods []*corev1.Pod) {
	s.t.Helper()
	s.await(fmt.Sprint(n, " runnable pods"), func() bool { pods = s.runnablePods(); return len(pods) == n })
	index := func(pod *corev1.Pod) int {
		i, _ := strconv.Atoi(pod.Annotations[batch.IndexAnnotation]) // zero if it has none
		return i
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(index(a), index(b)) })
	return pods
}

func (s *side) pod() *corev1.Pod {
	s.t.Helper()
	return s.pods(1)[0]
}

// podAfter is pod for one that must not have been created until a delay had passed.
func (s *side) podAfter(failure time.Time, delay time.Duration) *corev1.Pod {
	s.t.Helper()
	pod := s.pod()
	assert.GreaterOrEqual(s.t, pod.CreationTimestamp.Sub(failure), delay, "the backoff")
	return pod
}

func (s *side) explanation() string {
	s.t.Helper()
	epilog := product.Run(s.t, s.lab.connected("explain", "job/"+s.subject.Name, "-n", s.namespace)...)
	require.Zero(s.t, epilog.Wait())
	return epilog.Stdout()
}
