package soak

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
)

const mebibyte = 1 << 20

// sample is what the process uses, as its own Prometheus endpoint tells it.
type sample struct{ resident, heap, goroutines, files float64 }

func (s sample) String() string {
	return fmt.Sprintf("%.1f MiB resident, %.2f MiB of heap, %.0f goroutines, %.0f open files", s.resident/mebibyte, s.heap/mebibyte, s.goroutines, s.files)
}

func scrape(t *testing.T, address string) sample {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	require.NoError(t, err)

	gauge := func(name string) float64 {
		series := families[name].GetMetric()
		require.Len(t, series, 1, name)
		return series[0].GetGauge().GetValue()
	}
	return sample{gauge("process_resident_memory_bytes"), gauge("go_memstats_heap_alloc_bytes"), gauge("go_goroutines"), gauge("process_open_fds")}
}

// typical takes medians, but a low value of the heap, which holds garbage except just after a collection.
func typical(samples []sample) sample {
	percentile := func(p int, figure func(sample) float64) float64 {
		values := make([]float64, len(samples))
		for i, s := range samples {
			values[i] = figure(s)
		}
		slices.Sort(values)
		return values[len(values)*p/100]
	}
	return sample{
		resident:   percentile(50, func(s sample) float64 { return s.resident }),
		heap:       percentile(10, func(s sample) float64 { return s.heap }),
		goroutines: percentile(50, func(s sample) float64 { return s.goroutines }),
		files:      percentile(50, func(s sample) float64 { return s.files }),
	}
}
