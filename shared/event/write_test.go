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
		{"application/vnd.x+json", `[1]`, `"data_base64":`, `[1]`},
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

func TestAnOldEventIsWrittenAsAValidNewOne(t *testing.T) {
	for given, want := range map[string]string{
		`"schemaurl":"https://example.com/s"`:                    `"dataschema":"https://example.com/s"`,
		`"schemaurl":"/schemas/s"`:                               `"schemaurl":"/schemas/s"`,
		`"schemaurl":"https://example.com/s","dataschema":"x y"`: `"dataschema":"https://example.com/s"`,
		`"datacontentencoding":"base64","data":"e30="`:           `"data":{}`,
	} {
		old, err := event.FromJSON([]byte(`{"specversion":"0.3","id":"1","type":"t","source":"s",` + given + `}`))
		require.NoError(t, err)
		line, err := event.ToJSON(&old)
		require.NoError(t, err)
		assert.JSONEq(t, `{"specversion":"1.0","id":"1","type":"t","source":"s",`+want+`}`, string(line))
		_, err = event.FromJSON(line)
		assert.NoError(t, err, given)
	}
}
