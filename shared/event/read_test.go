package event_test

import (
	"bytes"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/test/fixture"
)

// with returns a valid event and more members, which may override its own.
func with(members string) []byte {
	return []byte(`{"specversion":"1.0","id":"1","source":"/s","type":"t",` + members + `}`)
}

func TestFromJSONData(t *testing.T) {
	for members, want := range map[string]string{
		`"data":null,"time":null`: "",
		`"data":{"a":1}`:          `{"a":1}`,
		`"data":[1],"datacontenttype":"application/vnd.x+json"`:            `[1]`,
		`"data_base64":"Pz8\/\nPz8\/"`:                                     "??????",
		`"data":"hi"`:                                                      `"hi"`,
		`"data":"hi","datacontenttype":"Application/X+JSON; v=1"`:          `"hi"`,
		`"data":"h\u0069","datacontenttype":"text/plain"`:                  "hi",
		`"data_base64":"aGk=","data":null`:                                 "hi",
		`"specversion":"0.3","datacontentencoding":"Base64","data":"aGk="`: "hi",
	} {
		e, err := event.FromJSON(with(members))
		require.NoError(t, err, members)
		assert.Equal(t, want, string(e.Data()), members)
	}
}

func TestFromJSONAttributes(t *testing.T) {
	e, err := event.FromJSON(with(`"subject":"x","time":"2026-06-01t14:00:00+02:00","word":"a","flag":true,"count":-3`))
	require.NoError(t, err)
	assert.Equal(t, []string{"1", "/s", "t", "x"}, []string{e.ID(), e.Source(), e.Type(), e.Subject()})
	assert.Equal(t, fixture.Now, e.Time().UTC())
	assert.Equal(t, map[string]any{"word": "a", "flag": true, "count": int32(-3)}, e.Extensions())
	assert.Equal(t, "a", event.Extension(&e, "word"))
	assert.Empty(t, event.Extension(&e, "count"))
}

func TestFromJSONRefuses(t *testing.T) {
	for members, says := range map[string]string{
		`"specversion":1.0`:                    `"specversion": must be a string`,
		`"specversion":"2.0"`:                  "specversion: unknown value: 2.0",
		`"id":null`:                            "attribute id",
		`"id":7`:                               `"id": must be a string`,
		`"type":" "`:                           "attribute type: MUST be a non-empty string",
		`"source":"%"`:                         "cannot parse uri",
		`"time":"2026-06-01"`:                  "not in RFC3339 format",
		`"datacontenttype":"json"`:             "not a media type",
		`"subject":""`:                         "not empty",
		`"count":1.5`:                          "32-bit integer",
		`"":1`:                                 "lower-case letters and digits",
		`"Kind":"Pod"`:                         "lower-case letters and digits",
		`"count":2147483648`:                   "32-bit integer",
		`"labels":{}`:                          "32-bit integer",
		`"data":1,"data_base64":"aGk="`:        "not both",
		`"data":null,"data_base64":"!"`:        "not base64",
		`"data":null,"data_base64":7`:          "not base64",
		`"data":"`:                             "cut short",
		`"data":` + strings.Repeat("[", 20000): "nested too deeply",
	} {
		_, err := event.FromJSON(with(`"data":"` + fixture.Secret + `",` + members))
		require.ErrorContains(t, err, says, "%.40s", members)
		assert.NotContains(t, err.Error(), fixture.Secret)
	}
}

func headers(more http.Header) http.Header {
	all := http.Header{"Ce-Specversion": {"1.0"}, "Ce-Id": {"1"}, "Ce-Source": {"/s"}, "Ce-Type": {"t"}, "Accept": {"*/*"}}
	maps.Copy(all, more)
	return all
}

func TestFromBinary(t *testing.T) {
	for _, version := range []string{"1.0", "0.3"} {
		more := http.Header{"Ce-Specversion": {version}, "Ce-Name": {"100%"}, "Ce-Time": {"2026-06-01t12:00:00z"}, "Content-Type": {"text/plain"}, "Ce-Datacontenttype": {"text/xml"}}
		e, err := event.FromBinary("ce-", headers(more), []byte("hi"))
		require.NoError(t, err)
		assert.Equal(t, fixture.Now, e.Time().UTC())
		assert.Equal(t, version, e.SpecVersion())
		assert.Equal(t, map[string]any{"name": "100%"}, e.Extensions())
		assert.Equal(t, "text/plain", e.DataContentType())
		assert.Equal(t, "hi", string(e.Data()))
	}
	for says, more := range map[string]http.Header{
		"specversion is missing": {"Ce-Specversion": nil},
		"attribute id":           {"Ce-Id": nil},
		`attribute ""`:           {"Ce-": {"p"}},
		"not UTF-8":              {"Ce-Name": {"\xC0\xA0"}},
		"letters and digits":     {"Ce-My-Name": {"p"}},
		"not a media type":       {"Content-Type": {"json"}},
	} {
		_, err := event.FromBinary("ce-", headers(more), nil)
		assert.ErrorContains(t, err, says)
	}
}

// usable is what holds for any input: a short error, or a valid event that can be
// stored on one line and read back, and whose hint stays inside its URL path.
func usable(t *testing.T, e event.Event, err error) {
	if err != nil {
		require.Less(t, len(err.Error()), 2000)
		return
	}
	require.NoError(t, e.Validate())

	line, err := event.ToJSON(&e)
	require.NoError(t, err)
	require.NotContains(t, string(line), "\n")
	stored, err := event.FromJSON(line)
	require.NoError(t, err, "%s", line)
	require.Equal(t, e.ID(), stored.ID())
	if compact := jsontext.Value(bytes.Clone(e.Data())); !bytes.Equal(compact, stored.Data()) {
		require.NoError(t, compact.Compact(object.JSON))
		require.Equal(t, string(compact), string(stored.Data()))
	}

	if hint, ok, _ := event.ParseHint(&e); ok {
		require.NoError(t, hint.Ref.Validate())
		if obj, _ := hint.Payload(); obj != nil {
			require.Equal(t, hint.Ref, obj.Header().Ref())
		}
	}
}

func FuzzFromJSON(f *testing.F) {
	f.Add(with(`"type":"` + added + `","data":` + podData))
	f.Add(with(`"specversion":"0.3","datacontentencoding":"base64","data":"aGk=","time":"2026-06-01T12:00:00Z","n":1`))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := event.FromJSON(data)
		usable(t, e, err)
	})
}

func FuzzFromBinary(f *testing.F) {
	f.Add("Ce-Type", added, []byte(podData))
	f.Add("Ce-Time", "2026-06-01T12:00:00Z", []byte{})
	f.Add("Content-Type", "text/plain; a=b", []byte("hi"))
	f.Fuzz(func(t *testing.T, name, value string, body []byte) {
		e, err := event.FromBinary("ce-", headers(http.Header{name: {value}}), body)
		usable(t, e, err)
	})
}
