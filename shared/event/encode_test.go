package event_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/event"
)

func TestToJSONGivesOneLineThatReadsBack(t *testing.T) {
	for _, tc := range []struct{ contentType, data, member, readBack string }{
		{"application/json", "{\n  \"a\": 1\n}", `"data":{"a":1}`, `{"a":1}`},
		{"application/vnd.x+json", `[1]`, `"data":[1]`, `[1]`},
		{"application/json", `{"cut`, `"data_base64":`, `{"cut`},
		{"text/plain", "two\nlines", `"data":"two\nlines"`, "two\nlines"},
		{"image/png", "\x89PNG", `"data_base64":`, "\x89PNG"},
	} {
		e := event.New("t", "test", time.Now())
		e.SetDataContentType(tc.contentType)
		e.DataEncoded = []byte(tc.data)
		line, err := event.ToJSON(&e)
		require.NoError(t, err)
		assert.Contains(t, string(line), tc.member)
		assert.NotContains(t, string(line), "\n")

		read, err := event.FromJSON(line)
		require.NoError(t, err)
		assert.Equal(t, tc.readBack, string(read.Data()))
	}
}
