package input

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCheckMemory(t *testing.T) {
	const limit = 128 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer runtime.GC()
	for name, tc := range map[string]struct {
		kept, dropped int
		refused       bool
	}{
		"little is kept":  {kept: limit / 4},
		"much is dropped": {dropped: 2 * limit},
		"much is kept":    {kept: 2 * limit, refused: true},
	} {
		runtime.GC()
		runtime.KeepAlive(make([]byte, tc.dropped))
		kept := make([]byte, tc.kept)
		if err := checkMemory(limit); tc.refused {
			assert.ErrorContains(t, err, "over the limit of 128 MiB of memory", name)
		} else {
			assert.NoError(t, err, name)
		}
		runtime.KeepAlive(kept)
	}
}
