package engine_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/handlers/podfinalizer"
	"github.com/epilog-k8s/epilog/handlers/workloadgc"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/shared/state"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

var collector = workloadgc.New(policy.Policy{})

// due is released by any sweep.
func due(name string) *fixture.WorkloadBuilder {
	return fixture.Workload(name).Finished("Succeeded").Deleting()
}

func backlog(n int) *fake.Cluster {
	cluster := fake.New()
	for i := range n {
		cluster.Put(fixture.Object(due(fmt.Sprint("w", i))))
	}
	return cluster
}

// sweep returns how many Workloads are left, and the distinct reasons given.
func sweep(t *testing.T, cluster *fake.Cluster, with ...engine.Brake) (left int, reasons []string) {
	config, findings := cluster.Config(true, collector)
	config.Brakes = with
	engine.New(config).Sweep(t.Context())
	for _, f := range findings.All() {
		reasons = append(reasons, f.Reason)
	}
	slices.Sort(reasons)
	return len(cluster.All(object.WorkloadKind)), slices.Compact(reasons)
}

func TestHolds(t *testing.T) {
	namespace := func() *fixture.OtherBuilder { return fixture.Other("v1", "Namespace", fixture.Namespace).In("") }
	job := func() *fixture.JobBuilder { return fixture.Job("j") }
	cronJob := fixture.Other("batch/v1", "CronJob", "nightly").Annotate(policy.HoldKey, "true")
	for _, tc := range []struct {
		name  string
		given []fixture.Builder
		want  string
	}{
		{"an annotation", []fixture.Builder{due("w").Annotate(policy.HoldKey, "true")}, "waiting w: Held"},
		{"a label, however it is spelt", []fixture.Builder{due("w").Label(policy.HoldKey, "Yes")}, "waiting w: Held"},
		{"the namespace's, which an object cannot lift", []fixture.Builder{due("w").Label(policy.HoldKey, "false"), namespace().Label(policy.HoldKey, "true")}, "waiting w: Held"},
		{"its job's", []fixture.Builder{due("w").For(job()), job().Label(policy.HoldKey, "true")}, "waiting w: Held"},
		{"that of its job's owner", []fixture.Builder{due("w").For(job()), job().ControlledBy(cronJob), cronJob}, "waiting w: Held"},
		{"that of its job's namesake", []fixture.Builder{due("w").For(job()), job().WithUID("new").Label(policy.HoldKey, "true")}, "release w: AlreadyDeleted"},
		{"none in a cycle of owners", []fixture.Builder{due("w").For(job()), job().ControlledBy(job())}, "release w: AlreadyDeleted"},
		{"false", []fixture.Builder{due("w").Label(policy.HoldKey, "False"), namespace()}, "release w: AlreadyDeleted"},
	} {
		t.Run(tc.name, func(t *testing.T) { assert.Equal(t, []string{tc.want}, fake.New(tc.given...).Settle(t, collector)) })
	}
}

func TestABrakeThatCannotBeReadIsOn(t *testing.T) {
	forbidden := &fake.ConfigMaps{ReadError: fault.New(fault.Forbidden, "no")}
	readOnly := &fake.ConfigMaps{WriteError: fault.New(fault.Forbidden, "no")}
	damaged := &fake.ConfigMaps{}
	require.NoError(t, damaged.Namespace().Update(t.Context(), state.BudgetObject, true, func(c *corev1.ConfigMap) (bool, error) {
		c.Data["ledger"] = "{"
		return true, nil
	}))
	for name, brake := range map[string]engine.Brake{
		"the pause":          &state.Pause{ConfigMaps: forbidden.Namespace()},
		"the budget":         &state.Budget{ConfigMaps: forbidden.Namespace(), PerHour: 9, Now: time.Now},
		"a read-only budget": &state.Budget{ConfigMaps: readOnly.Namespace(), PerHour: 9, Now: time.Now},
		"a damaged budget":   &state.Budget{ConfigMaps: damaged.Namespace(), PerHour: 9, Now: time.Now},
	} {
		left, _ := sweep(t, backlog(1), brake)
		assert.Equal(t, 1, left, name)
	}

	cluster := backlog(1)
	cluster.Before = fake.Refuse(fake.Get, "Namespace", fault.Forbidden)
	assert.Equal(t, []string{"unknown w0: Forbidden"}, cluster.Settle(t, collector))
}

func TestCap(t *testing.T) {
	left, reasons := sweep(t, backlog(50), &engine.Cap{Limit: 7})
	assert.Equal(t, 43, left)
	assert.Equal(t, []string{"AlreadyDeleted", "MaxChanges"}, reasons)
}

func TestPauseAndResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		configMaps := new(fake.ConfigMaps).Namespace()
		running, operator := &state.Pause{ConfigMaps: configMaps}, &state.Pause{ConfigMaps: configMaps}
		for _, step := range []struct {
			pause, changes bool
			left           int
		}{{false, false, 0}, {true, true, 1}, {true, false, 1}, {false, true, 0}} {
			_, changed, err := operator.Set(t.Context(), step.pause)
			require.NoError(t, err)
			assert.Equal(t, step.changes, changed)
			time.Sleep(time.Second)
			left, _ := sweep(t, backlog(1), running)
			assert.Equal(t, step.left, left)
		}
	})
}

func TestABudgetHoldsAcrossReplicasForAnHour(t *testing.T) {
	now, configMaps := fixture.Now, new(fake.ConfigMaps).Namespace()
	budget := func() *state.Budget {
		return &state.Budget{ConfigMaps: configMaps, PerHour: 100, Now: func() time.Time { return now }}
	}

	refused := backlog(5)
	refused.Before = fake.Refuse(fake.Patch, "Workload", fault.Denied)
	sweep(t, refused, budget())
	left, err := budget().Left(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 100, left, "what was refused is no change")

	clusters := []*fake.Cluster{backlog(100), backlog(100), backlog(100)}
	var replicas sync.WaitGroup
	for _, cluster := range clusters {
		replicas.Go(func() { sweep(t, cluster, budget()) })
	}
	replicas.Wait()
	assert.Len(t, slices.Concat(clusters[0].Requests(fake.Patch), clusters[1].Requests(fake.Patch), clusters[2].Requests(fake.Patch)), 100)

	for _, later := range []struct {
		after time.Duration
		left  int
	}{{time.Hour, 1}, {time.Hour + time.Minute, 0}} {
		now = fixture.Now.Add(later.after)
		left, _ := sweep(t, backlog(1), budget())
		assert.Equal(t, later.left, left)
	}
}

func TestAHoldOnAWorkloadCoversItsPods(t *testing.T) {
	single := fixture.Pod("p").Failed().Deleting()
	member := func(name string) *fixture.PodBuilder { return fixture.Pod(name).Group("g", 2).Succeeded() }
	group := func() *fixture.WorkloadBuilder {
		return fixture.GroupWorkload("g", 2).OwnedBy(member("p"), member("q")).Finished("Succeeded")
	}
	set := fixture.Other("apps/v1", "StatefulSet", "s").Label(policy.HoldKey, "true")
	for _, tc := range []struct {
		name  string
		given []fixture.Builder
		want  []string
	}{
		{"a single pod's", []fixture.Builder{single, fixture.Workload("w").For(single).Label(policy.HoldKey, "true")}, []string{"waiting p: Held"}},
		{"a group's", []fixture.Builder{member("p"), group().Label(policy.HoldKey, "true")}, []string{"waiting p: Held"}},
		{"through its owner", []fixture.Builder{member("p"), group().OwnedBy(set), set}, []string{"waiting p: Held"}},
		{"but not another member's", []fixture.Builder{member("p").Label(policy.HoldKey, "true"), member("q"), group()}, []string{"release q: GroupFinished", "waiting p: Held"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, fake.New(tc.given...).Settle(t, podfinalizer.New(policy.Policy{})))
		})
	}
}

func TestHoldsOnOwnersWithoutANamespace(t *testing.T) {
	cluster := fake.New()
	for i := range 40 { // more than are read one by one
		owner := fixture.Other("example.com/v1", "Campaign", fmt.Sprint("c", i)).In("").Label(policy.HoldKey, "true")
		cluster.Put(fixture.Objects(owner, due(fmt.Sprint("w", i)).OwnedBy(owner))...)
	}

	left, reasons := sweep(t, cluster)

	assert.Equal(t, 40, left)
	assert.Equal(t, []string{"Held"}, reasons)
}

func TestWhichPodsGoWhileAConversionWebhookIsDown(t *testing.T) {
	member := fixture.Pod("p").Group("g", 1).Succeeded()
	trainer := fixture.Other("example.com/v1", "Trainer", "t")
	terminating := fixture.Other("v1", "Namespace", fixture.Namespace).In("").Deleting()
	for _, tc := range []struct {
		name, downFor string
		given         []fixture.Builder
		want          string
	}{
		{"a deleted single pod", "Workload", []fixture.Builder{fixture.Pod("p").Failed().Deleting()}, "release p: PodDeleted"},
		{"not a member of a group", "Workload", []fixture.Builder{fixture.Pod("p").Group("g", 1).Succeeded().Deleting(), terminating}, "unknown p: WebhookUnreachable"},
		{"none whose Workload's owner is hidden", "Trainer", []fixture.Builder{member, fixture.GroupWorkload("g", 1).OwnedBy(member, trainer).Finished("Succeeded")}, "unknown p: WebhookUnreachable"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New(tc.given...)
			cluster.Before = func(r fake.Request) error {
				if r.Kind.Kind == tc.downFor {
					return fault.New(fault.WebhookDown, "cannot convert")
				}
				return nil
			}
			assert.Equal(t, []string{tc.want}, cluster.Settle(t, podfinalizer.New(policy.Policy{})))
		})
	}
}

func TestASharedBudgetKeepsAReserve(t *testing.T) {
	budget := &state.Budget{ConfigMaps: new(fake.ConfigMaps).Namespace(), PerHour: 40, Shared: true, Now: time.Now}
	for _, step := range []struct {
		namespace string
		action    handler.Action
		granted   int
	}{{"a", handler.ActionDelete, 32}, {"b", handler.ActionDelete, 0}, {"a", handler.ActionRelease, 4}, {"b", handler.ActionFinish, 2}, {"c", handler.ActionFinish, 1}, {"d", handler.ActionFinish, 1}, {"e", handler.ActionFinish, 0}} {
		granted, change := 0, handler.Change{Action: step.action, Target: fixture.Object(due("w").In(step.namespace))}
		for budget.Admit(t.Context(), handler.Description{}, change) == nil {
			granted++
		}
		assert.Equal(t, step.granted, granted, "%s in %s", step.action, step.namespace)
	}
}
