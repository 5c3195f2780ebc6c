package event_test

import (
	"fmt"
	"net/http"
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

// Stores of format 1 hold lines of each of these forms.
func TestStoredEventsAreReadAndWrittenWhole(t *testing.T) {
	for members, data := range map[string]string{
		`"datacontenttype":"text/plain","data":"two\nlines"`:                                  "two\nlines",
		`"datacontenttype":"Application/JSON; charset=utf-8","data":{"a":1}`:                  `{"a":1}`,
		`"datacontenttype":"application/vnd.x+json","data":{"a":1}`:                           `{"a":1}`,
		`"datacontenttype":"text/x+json","data":"hi"`:                                         `"hi"`,
		`"datacontenttype":"image/png","data_base64":"iVBORw=="`:                              "\x89PNG",
		`"data_base64":"bnVsbA=="`:                                                            "null",
		`"schemaurl":"/s","datacontentencoding":"base64","data":"aGk="`:                       `"aGk="`,
		`"schemaurl":7,"datacontentencoding":true,"0":"","averyveryverylongextensionname":-1`: "",
	} {
		stored, err := event.FromJSON(with(members))
		require.NoError(t, err, members)
		assert.Equal(t, data, string(stored.Data()), members)

		line, err := event.ToJSON(&stored)
		require.NoError(t, err, members)
		again, err := event.FromJSON(line)
		require.NoError(t, err, members)
		assert.Equal(t, stored.Context, again.Context, members)
		assert.Equal(t, data, string(again.Data()), members)
	}
}

func TestTheLimitOnAttributesAllowsAllThatFitInHeaders(t *testing.T) {
	for count, refused := range map[int]bool{8_000: false, 10_000: true} {
		more := http.Header{}
		for i := range count {
			more.Set(fmt.Sprint("ce-", i), "")
		}
		e, err := event.FromBinary("ce-", headers(more), nil)
		require.NoError(t, err)
		line, err := event.ToJSON(&e)
		require.NoError(t, err)
		_, err = event.FromJSON(line)
		assert.Equal(t, refused, err != nil, "%d attributes: %v", count, err)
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
