package dump

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/sources/internal/input"
)

func TestValuesIn(t *testing.T) {
	for line, want := range map[string]int{
		"\n": 1, "name: job-1\n": 1, "- name: a\r\n": 1, "- - - a\n": 3, "? ? a\n": 2, "a: [1, {b, c}]\n": 4, "a:\rb:\rc:\r": 3, "a:\u2028b:\u0085c:\u2029": 3,
	} {
		assert.Equal(t, want, valuesIn([]byte(line)), "%q", line)
	}
}

func TestCheckAliases(t *testing.T) {
	repeated := func(anchored string, times int) string {
		return "a: &a " + anchored + "\nb: [" + strings.Repeat("*a,", times) + "]\n"
	}
	megabyte, thousand := strings.Repeat("x", 1<<20), "["+strings.Repeat("0,", 1000)+"]"
	for name, tc := range map[string]struct {
		text string
		want error
	}{
		"no aliases":             {"a: ls * && true", nil},
		"a few large ones":       {repeated(megabyte, 14), nil},
		"too many large ones":    {repeated(megabyte, 16), input.ErrTooLarge},
		"large keys":             {repeated("{? "+megabyte+"}", 16), input.ErrTooLarge},
		"some long lists":        {repeated(thousand, 490), nil},
		"too many long lists":    {repeated(thousand, 500), input.ErrTooManyValues},
		"aliases of aliases":     {strings.Replace(repeated(thousand, 30), "b:", "b: &b", 1) + "c: [" + strings.Repeat("*b,", 30) + "]", input.ErrTooManyValues},
		"spread over documents":  {strings.Repeat(repeated(thousand, 300)+"---\n", 2), input.ErrTooManyValues},
		"a circle ends the walk": {"a: &a [*a]", nil},
	} {
		assert.ErrorIs(t, checkAliases([]byte(tc.text)), tc.want, name)
	}
}
