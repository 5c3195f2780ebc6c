package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBars(t *testing.T) {
	for markdown, want := range map[string][]bar{
		"| `run`, idle | 3 | **2.5x** (2.4 to 2.6) |": {{"run, idle", "2.5x", 2.5}},
		"| Not in bold | 2.5x |":                      nil,
		"In prose, **2.5x**":                          nil,
	} {
		assert.Equal(t, want, bars(markdown), markdown)
	}
}

func TestThePictureShowsThePage(t *testing.T) {
	t.Chdir("../../..")
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	drawn, err := os.ReadFile(picture)
	require.NoError(t, err)

	require.NotEmpty(t, bars(string(text)))
	assert.Equal(t, draw(bars(string(text))), string(drawn), "go run ./test/bench/chart")
}
