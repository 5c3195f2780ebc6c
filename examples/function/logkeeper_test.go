package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/functions/runtime"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/policy"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

func pod() *fixture.PodBuilder { return fixture.PlainPod("p").Finalizers(finalizer) }

func TestDecisions(t *testing.T) {
	longAgo := fixture.Ago(2 * patience)
	for _, tc := range []struct {
		name string
		pod  fixture.Builder
		want []string
	}{
		{"the upload never came", pod().Failed().DeletedAt(longAgo), []string{"release p: UploadTimedOut"}},
		{"it may still come", pod().Failed().DeletedAt(fixture.Ago(time.Minute)), nil},
		{"the pod still runs", pod().DeletedAt(longAgo), []string{"waiting p: StillRunning"}},
		{"nobody deleted the pod", pod().Failed(), nil},
		{"someone has put a hold on it", pod().Failed().DeletedAt(longAgo).Label(policy.HoldKey, "true"), []string{"waiting p: Held"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, fake.New(tc.pod).Settle(t, logKeeper{}))
		})
	}
}

func TestACloudEventLeadsToThePatch(t *testing.T) {
	stuck := pod().Failed().DeletedAt(time.Now().Add(-2 * patience))
	api := product.NewAPIServer(t, nil)
	api.Put(fixture.JSON(stuck))
	run := func(ctx context.Context, args []string) error { return runtime.Run(ctx, args, newLogKeeper) }
	function := product.StartInline(t, run, nil, "--kubeconfig", api.Kubeconfig, "-n", fixture.Namespace, "--apply")

	assert.Equal(t, product.Accepted, function.Post(product.Resource(handler.Updated, stuck.API())))

	assert.Equal(t, []string{"applied release Pod/p UploadTimedOut"}, function.Changes())
	assert.Equal(t, []string{"PATCH pods/p"}, api.Writes())
}
