package brakes_test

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
	"github.com/epilog-k8s/epilog/shared/brakes"
	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/shared/writer"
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
func sweep(t *testing.T, cluster *fake.Cluster, with ...writer.Brake) (left int, reasons []string) {
	config, findings := cluster.Config(true, collector)
	config.Writer.Brakes = with
	dispatch.New(config).Sweep(t.Context())
	for _, f := range findings.All() {
		reasons = append(reasons, f.Reason)
	}
	slices.Sort(reasons)
	return len(cluster.All(object.WorkloadKind)), slices.Compact(reasons)
}

func TestHolds(t *testing.T) {
	namespace := func() *fixture.OtherBuilder { return fixture.Other("v1", "Namespace", fixture.Namespace).In("") }
	job := func() *fixture.JobBuilder { return fixture.Job("j") }
	cronJob := fixture.Other("batch/v1", "CronJob", "nightly").Annotate(brakes.HoldKey, "true")
	for _, tc := range []struct {
		name  string
		given []fixture.Builder
		want  string
	}{
		{"an annotation", []fixture.Builder{due("w").Annotate(brakes.HoldKey, "true")}, "waiting w: Held"},
		{"a label, however it is spelt", []fixture.Builder{due("w").Label(brakes.HoldKey, "Yes")}, "waiting w: Held"},
		{"the namespace's, which an object cannot lift", []fixture.Builder{due("w").Label(brakes.HoldKey, "false"), namespace().Label(brakes.HoldKey, "true")}, "waiting w: Held"},
		{"its job's", []fixture.Builder{due("w").For(job()), job().Label(brakes.HoldKey, "true")}, "waiting w: Held"},
		{"that of its job's owner", []fixture.Builder{due("w").For(job()), job().ControlledBy(cronJob), cronJob}, "waiting w: Held"},
		{"that of its job's namesake", []fixture.Builder{due("w").For(job()), job().WithUID("new").Label(brakes.HoldKey, "true")}, "release w: AlreadyDeleted"},
		{"none in a cycle of owners", []fixture.Builder{due("w").For(job()), job().ControlledBy(job())}, "release w: AlreadyDeleted"},
		{"false", []fixture.Builder{due("w").Label(brakes.HoldKey, "False"), namespace()}, "release w: AlreadyDeleted"},
	} {
		t.Run(tc.name, func(t *testing.T) { assert.Equal(t, []string{tc.want}, fake.New(tc.given...).Settle(t, collector)) })
	}
}

func TestABrakeThatCannotBeReadIsOn(t *testing.T) {
	forbidden := &fake.ConfigMaps{ReadError: fault.New(fault.Forbidden, "no")}
	readOnly := &fake.ConfigMaps{WriteError: fault.New(fault.Forbidden, "no")}
	damaged := &fake.ConfigMaps{}
	require.NoError(t, damaged.Shelf().Update(t.Context(), brakes.BudgetObject, true, func(c *corev1.ConfigMap) (bool, error) {
		c.Data["ledger"] = "{"
		return true, nil
	}))
	for name, brake := range map[string]writer.Brake{
		"the pause":          &brakes.Pause{Shelf: forbidden.Shelf()},
		"the budget":         &brakes.Budget{Shelf: forbidden.Shelf(), PerHour: 9, Now: time.Now},
		"a read-only budget": &brakes.Budget{Shelf: readOnly.Shelf(), PerHour: 9, Now: time.Now},
		"a damaged budget":   &brakes.Budget{Shelf: damaged.Shelf(), PerHour: 9, Now: time.Now},
	} {
		left, _ := sweep(t, backlog(1), brake)
		assert.Equal(t, 1, left, name)
	}

	cluster := backlog(1)
	cluster.Before = fake.Refuse(fake.Get, "Namespace", fault.Forbidden)
	assert.Equal(t, []string{"unknown w0: Forbidden"}, cluster.Settle(t, collector))
}

func TestCap(t *testing.T) {
	left, reasons := sweep(t, backlog(50), &brakes.Cap{Limit: 7})
	assert.Equal(t, 43, left)
	assert.Equal(t, []string{"AlreadyDeleted", "MaxChanges"}, reasons)
}

func TestPauseAndResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shelf := new(fake.ConfigMaps).Shelf()
		running, operator := &brakes.Pause{Shelf: shelf}, &brakes.Pause{Shelf: shelf}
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
	now, shelf := fixture.Now, new(fake.ConfigMaps).Shelf()
	budget := func() *brakes.Budget {
		return &brakes.Budget{Shelf: shelf, PerHour: 100, Now: func() time.Time { return now }}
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
	set := fixture.Other("apps/v1", "StatefulSet", "s").Label(brakes.HoldKey, "true")
	for _, tc := range []struct {
		name  string
		given []fixture.Builder
		want  []string
	}{
		{"a single pod's", []fixture.Builder{single, fixture.Workload("w").For(single).Label(brakes.HoldKey, "true")}, []string{"waiting p: Held"}},
		{"a group's", []fixture.Builder{member("p"), group().Label(brakes.HoldKey, "true")}, []string{"waiting p: Held"}},
		{"through its owner", []fixture.Builder{member("p"), group().OwnedBy(set), set}, []string{"waiting p: Held"}},
		{"but not another member's", []fixture.Builder{member("p").Label(brakes.HoldKey, "true"), member("q"), group()}, []string{"release q: GroupFinished", "waiting p: Held"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, fake.New(tc.given...).Settle(t, podfinalizer.New(policy.Policy{})))
		})
	}
}

func TestASharedBudgetKeepsAReserve(t *testing.T) {
	budget := &brakes.Budget{Shelf: new(fake.ConfigMaps).Shelf(), PerHour: 40, Shared: true, Now: time.Now}
	for _, step := range []struct {
		namespace string
		action    plan.Action
		granted   int
	}{{"a", plan.Delete, 32}, {"b", plan.Delete, 0}, {"a", plan.Release, 4}, {"b", plan.Finish, 2}, {"c", plan.Finish, 1}, {"d", plan.Finish, 1}, {"e", plan.Finish, 0}} {
		granted, change := 0, plan.Change{Action: step.action, Target: fixture.Object(due("w").In(step.namespace))}
		for budget.Admit(t.Context(), change) == nil {
			granted++
		}
		assert.Equal(t, step.granted, granted, "%s in %s", step.action, step.namespace)
	}
}
