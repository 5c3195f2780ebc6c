package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/fake"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func TestTheEventAboutAnOwnPatchCostsNoRead(t *testing.T) {
	for _, tc := range []struct {
		name     string
		refused  bool
		next     []fixture.Builder
		wantRead []bool
	}{
		{name: "the patch comes back, and then something like it", next: []fixture.Builder{expired("w").Released(), expired("w").Released()}, wantRead: []bool{false, true}},
		{name: "the first event is delivered again", next: []fixture.Builder{expired("w")}, wantRead: []bool{true}},
		{name: "the name is reused", next: []fixture.Builder{expired("w").WithUID("new").Released()}, wantRead: []bool{true}},
		{name: "the patch was refused, so this one is someone else's", refused: true, next: []fixture.Builder{expired("w").Released()}, wantRead: []bool{true}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cluster := fake.New(expired("w"))
			if tc.refused {
				cluster.Before = fake.Refuse(fake.Patch, "Workload", fault.Denied)
			}
			config, _ := cluster.Config(true, handlers()...)
			e := engine.New(config)
			require.Equal(t, tc.refused, e.Sweep(t.Context()).Failed)

			for i, b := range tc.next {
				before := len(cluster.Requests())
				_, err := e.Handle(t.Context(), resourceEvent(handler.Updated, b))
				require.NoError(t, err)
				assert.Equal(t, tc.wantRead[i], len(cluster.Requests()) > before)
			}
		})
	}
}
