package input_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/sources/internal/input"
)

func TestValues(t *testing.T) {
	for text, want := range map[string]int{``: 0, `"a"`: 0, `[1,2,3]`: 3, `{"a":{"b":1},"c":[2]}`: 4, `["a,b"]`: 2} {
		assert.Equal(t, want, input.Values([]byte(text)), text)
	}
}

func TestCheckValues(t *testing.T) {
	for name, tc := range map[string]struct {
		text string
		want error
	}{
		"at the limit":    {"[" + strings.Repeat("0,", input.MaxValues-1) + "0]", nil},
		"over it":         {"[" + strings.Repeat("0,", input.MaxValues) + "0]", input.ErrTooManyValues},
		"one large value": {`"` + strings.Repeat("x", 2*input.MaxValues) + `"`, nil},
	} {
		assert.Equal(t, tc.want, input.CheckValues([]byte(tc.text)), name)
	}
}
