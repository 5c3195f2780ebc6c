package dispatch_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestTheEchoOfACollectionCostsNoRead(t *testing.T) {
	for _, tc := range []struct {
		name      string
		next      []fixture.Builder
		wantTasks []int
	}{
		{"the patch comes back, and then something like it", []fixture.Builder{expired("w").Released(), expired("w").Released()}, []int{0, 1}},
		{"the first event is delivered again", []fixture.Builder{expired("w")}, []int{1}},
		{"the name is reused", []fixture.Builder{expired("w").WithUID("new").Released()}, []int{1}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			config, findings := fake.New(expired("w")).Config(true, handlers()...)
			d := dispatch.New(config)
			d.Sweep(t.Context())
			require.Equal(t, []string{"delete w: RetentionExpired"}, findings.Lines())

			for i, b := range tc.next {
				tasks, err := d.Route(resourceEvent(handler.Updated, b))
				require.NoError(t, err)
				assert.Len(t, tasks, tc.wantTasks[i])
			}
		})
	}
}

func TestARefusedCollectionHasNoEcho(t *testing.T) {
	cluster := fake.New(expired("w"))
	cluster.Before = fake.Refuse(fake.Patch, "Workload", fault.Denied)
	config, _ := cluster.Config(true, handlers()...)
	d := dispatch.New(config)
	require.True(t, d.Sweep(t.Context()).Failed)

	tasks, err := d.Route(resourceEvent(handler.Updated, expired("w").Released()))
	require.NoError(t, err)
	assert.Len(t, tasks, 1, "someone else removed the finalizer")
}
