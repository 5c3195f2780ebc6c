package integration

import (
	"fmt"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/fixture"
)

// serveJobSets installs a JobSet CRD without a schema, and creates one JobSet.
func (s *scene) serveJobSets(first fixture.Builder) {
	s.t.Helper()
	require.NoError(s.t, client.IgnoreAlreadyExists(s.Client.Create(s.t.Context(), &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "jobsets.jobset.x-k8s.io",
			Annotations: map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: "unapproved, for a test"},
		},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "jobset.x-k8s.io", Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "JobSet", Plural: "jobsets"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1alpha2", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
			}},
		},
	})))
	s.await("JobSets are served", func() bool { return s.Create(s.t.Context(), first) == nil })
}

func TestADeletedJobSetKeepsItsQuotaUntilItsPodsHaveGone(t *testing.T) {
	s := newScene(t)
	set := fixture.Other("jobset.x-k8s.io/v1alpha2", "JobSet", "train")
	s.serveJobSets(set)
	job := fixture.Job("train-workers-0").ControlledBy(set)
	pod := fixture.PlainPod("p").ControlledBy(job)
	s.create(job, pod, admitted("w", set))
	deleteAndSweep := func(b fixture.Builder) []string {
		require.NoError(t, s.Client.Delete(t.Context(), s.get(b), client.GracePeriodSeconds(0), client.PropagationPolicy(metav1.DeletePropagationBackground)))
		return reported(s.sweep(applyAtOnce...))
	}

	assert.Equal(t, []string{"waiting none Workload/w PodsRunning"}, deleteAndSweep(set))
	assert.Equal(t, []string{"unknown none Workload/w PodsUntraceable"}, deleteAndSweep(job))
	assert.ElementsMatch(t, reclaimed("w"), deleteAndSweep(pod))
}

func TestDeletionsCompleteWithoutKueue(t *testing.T) {
	ended := func(name string) *fixture.PodBuilder { return fixture.Pod(name).Group("g", 2).Failed().Deleting() }
	for name, arrange := range map[string]func(*scene) []fixture.Builder{
		"a group's pods and its Workload": func(s *scene) []fixture.Builder {
			a, b := ended("a"), ended("b")
			w := fixture.GroupWorkload("g", 2).OwnedBy(a, b).Deleting()
			s.create(a, b, w)
			return []fixture.Builder{a, b, w}
		},
		"a group's namespace": func(s *scene) []fixture.Builder {
			a, b := ended("a"), ended("b")
			s.create(a, b, fixture.GroupWorkload("g", 2).OwnedBy(a, b))
			require.NoError(s.t, s.Client.Delete(s.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}))
			return []fixture.Builder{a, b}
		},
		"a Job, in the foreground": func(s *scene) []fixture.Builder {
			job := fixture.Job("j")
			w := admitted("w", job).Deleting()
			s.create(job, w)
			require.NoError(s.t, s.Client.Delete(s.t.Context(), s.get(job), client.PropagationPolicy(metav1.DeletePropagationForeground)))
			return []fixture.Builder{w}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			stuck := arrange(s)

			for range 2 { // a Workload is an orphan only once its pods have gone
				epilog := s.sweep(applyAtOnce...)
				assert.Zero(t, epilog.Wait(), epilog.Stderr())
			}

			for _, b := range stuck {
				assert.True(t, s.gone(b), b.API().GetName())
			}
		})
	}
}

func TestOrphansShareAListingOfPods(t *testing.T) {
	const orphans = 40
	s := newScene(t)
	for i := range orphans {
		name := fmt.Sprint("j", i)
		s.create(admitted(name, fixture.Job(name)), fixture.PlainPod(name))
	}

	epilog := s.sweep("--min-age", "0s", "--handlers", "orphanworkload")

	require.Len(t, epilog.Findings(), 2*orphans)
	listings := 0
	for _, exchange := range s.tap.Exchanges() {
		if path.Base(exchange.URL.Path) == "pods" {
			listings++
		}
	}
	// One is to decide and one to confirm. A slow machine may outlast a listing, which is then made again.
	assert.GreaterOrEqual(t, listings, 2)
	assert.Less(t, listings, orphans/4)
}
