package integration

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// A race is something that happens after epilog has decided, just before its request arrives.
type race struct {
	method string
	target fixture.Builder
	happen func(*scene) error
}

// sweepInto runs a sweep that meets the race, and returns what it reported about the race's target.
func (s *scene) sweepInto(r race) []handler.Finding {
	s.t.Helper()
	name := r.target.API().GetName()
	request := s.hold(r.method, name)
	epilog := s.start("sweep", apply...)
	epilog.Await("it sent "+r.method, request.Arrived)
	require.NoError(s.t, r.happen(s))
	request.Release()

	assert.Zero(s.t, epilog.Wait(), "losing a race is no failure")
	return slices.DeleteFunc(epilog.Findings(), func(f handler.Finding) bool { return f.Name != name })
}

func (s *scene) remove(b fixture.Builder) error {
	if err := s.patch(b, `{"metadata":{"finalizers":null}}`); err != nil {
		return err
	}
	return s.Client.Delete(s.t.Context(), s.get(b), client.GracePeriodSeconds(0))
}

// recreated gives an object's name to another.
func recreated(method string, namesake fixture.Builder) race {
	return race{method, namesake, func(s *scene) error {
		if err := s.remove(namesake); err != nil {
			return err
		}
		return s.Create(s.t.Context(), namesake)
	}}
}

// changed gives an object the status that it was built with.
func changed(method string, b *fixture.WorkloadBuilder) race {
	return race{method, b, func(s *scene) error {
		w := s.workload(b)
		w.Status = b.Workload.Status
		return s.Client.Status().Update(s.t.Context(), w)
	}}
}

func TestWhatNoLongerCallsForAWriteIsNotHarmed(t *testing.T) {
	t.Parallel()
	job := newLeftovers().job
	for name, r := range map[string]race{
		"a running pod takes the failed one's name":            recreated(http.MethodPatch, fixture.Pod("failed").Group("group", 2)),
		"another job's Workload takes the old slice's name":    recreated(http.MethodPatch, fixture.Workload("old").Reserved()),
		"the old slice finishes for another reason":            changed(http.MethodPatch, fixture.Slice("old", job).Reserved().FinishedAt("OutOfSync", time.Now())),
		"a running Workload takes the name before the patch":   recreated(http.MethodPatch, fixture.Workload("expired").Reserved()),
		"a running Workload takes the name after the patch":    recreated(http.MethodDelete, fixture.Workload("expired").Reserved()),
		"the expired Workload runs again before the patch":     changed(http.MethodPatch, fixture.Workload("expired").Reserved()),
		"the expired Workload runs again just before deletion": changed(http.MethodDelete, fixture.Workload("expired").Reserved()),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.create(newLeftovers().all()...)

			var before map[string]string
			findings := s.sweepInto(race{r.method, r.target, func(s *scene) error {
				err := r.happen(s)
				before = s.versions(r.target)
				return err
			}})

			if r.method == http.MethodDelete {
				require.Len(t, findings, 1, "the patch before the race was made, and is reported")
				assert.Equal(t, handler.ActionRelease, findings[0].Action)
			} else {
				assert.Empty(t, findings)
			}
			assert.Equal(t, before, s.versions(r.target))
		})
	}
}

func TestWhatVanishesIsNotBroughtBack(t *testing.T) {
	t.Parallel()
	l := newLeftovers()
	for name, target := range map[string]fixture.Builder{"release": l.failed, "finish": l.oldSlice, "delete": l.expired} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.create(l.all()...)

			findings := s.sweepInto(race{http.MethodPatch, target, func(s *scene) error { return s.remove(target) }})

			assert.Empty(t, findings)
			assert.True(t, s.gone(target))
		})
	}
}

func TestAFinalizerAddedMeanwhileSurvives(t *testing.T) {
	t.Parallel()
	const late = "example.com/late"
	l := newLeftovers()
	for name, r := range map[string]race{
		"release":                 {method: http.MethodPatch, target: l.failed},
		"delete, before patching": {method: http.MethodPatch, target: l.expired},
		"delete, after patching":  {method: http.MethodDelete, target: l.expired},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.create(l.all()...)
			r.happen = func(s *scene) error {
				obj := s.get(r.target)
				obj.SetFinalizers(append(obj.GetFinalizers(), late))
				return s.Client.Update(t.Context(), obj)
			}

			findings := s.sweepInto(r)

			require.NotEmpty(t, findings)
			assert.Equal(t, handler.Applied, findings[0].State, "the second decision goes through")
			assert.Equal(t, []string{late}, s.get(r.target).GetFinalizers())
		})
	}
}

func TestASliceIsNotFinishedForASuccessorEvictedMeanwhile(t *testing.T) {
	s, l := newScene(t), newLeftovers()
	s.create(l.all()...)

	s.sweepInto(changed(http.MethodGet, l.newSlice.Evicted()))

	assert.Empty(t, finishReason(s.workload(l.oldSlice)))
}
