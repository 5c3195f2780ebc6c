package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestTheEventAboutThePatchBeforeADeleteCostsNoRead(t *testing.T) {
	marked := func() *fixture.WorkloadBuilder { return expired("w").Annotate(handler.CollectingKey, "true") }
	for _, tc := range []struct {
		name     string
		event    *event.Event
		wantRead bool
	}{
		{"that event", resourceEvent(handler.Updated, marked().Released()), false},
		{"someone else has removed the finalizer", resourceEvent(handler.Updated, expired("w").Released()), true},
		{"a finalizer was added since", resourceEvent(handler.Updated, marked()), true},
		{"the object is restored from a backup", resourceEvent(handler.Added, marked().Released()), true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New()
			config, _ := cluster.Config(true, handlers()...)

			_, err := engine.New(config).Handle(t.Context(), tc.event)

			require.NoError(t, err)
			assert.Equal(t, tc.wantRead, len(cluster.Requests()) > 0)
		})
	}
}

func TestASweepFinishesWhatARefusedDeleteLeftMarked(t *testing.T) {
	cluster := fake.New(expired("w"))
	cluster.Before = fake.Refuse(fake.Delete, "Workload", fault.Denied)
	cluster.Sweep(t.Context(), true, handlers()...)
	require.Contains(t, cluster.All(object.WorkloadKind)[0].Header().Annotations, handler.CollectingKey)

	cluster.Before = nil
	assert.Equal(t, []string{"delete w: RetentionExpired"}, cluster.Settle(t, handlers()...))
}
