package main

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/functions/internal/storage"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/sources/stored"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

func TestAnEventIsAcknowledgedOnceItIsStored(t *testing.T) {
	for _, tc := range []struct {
		name        string
		args        []string
		keepsSecret bool
	}{
		{name: "only the allowlist by default"},
		{name: "whole objects on request", args: []string{"--store-whole-objects"}, keepsSecret: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			dir := t.TempDir()
			recorder := product.StartInline(t, storage.Recorder, []string{"EPILOG_RECORD=" + dir}, tc.args...)
			e := product.Resource(handler.Updated, fixture.Workload("w").API())

			obstacle := filepath.Join(dir, "v1")
			require.NoError(t, os.WriteFile(obstacle, nil, 0o600))
			assert.Equal(t, http.StatusServiceUnavailable, recorder.Post(e).Status)
			require.NoError(t, os.Remove(obstacle))
			assert.Equal(t, http.StatusOK, recorder.Post(e).Status)

			records := slices.Collect(stored.Reader{}.Records(t.Context(), []string{dir}))
			require.Len(t, records, 1)
			require.NoError(t, records[0].Err)
			assert.Equal(t, e.ID(), records[0].Event.ID())
			assert.Equal(t, tc.keepsSecret, strings.Contains(string(records[0].Event.Data()), fixture.Secret))
		})
	}
}

func TestItDoesNotStartWithoutAStore(t *testing.T) {
	t.Setenv("EPILOG_RECORD", "")
	assert.ErrorContains(t, storage.Recorder(t.Context(), nil), "EPILOG_RECORD is set but empty")
	require.NoError(t, os.Unsetenv("EPILOG_RECORD"))
	assert.ErrorContains(t, storage.Recorder(t.Context(), nil), "--record or EPILOG_RECORD")
}
