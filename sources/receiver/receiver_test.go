package receiver

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/test/fixture"
)

const (
	structured = "application/cloudevents+json"
	batched    = "application/cloudevents-batch+json"
)

type sinkFunc func(context.Context, *event.Event) (engine.Outcome, error)

func (f sinkFunc) Handle(ctx context.Context, e *event.Event) (engine.Outcome, error) {
	return f(ctx, e)
}

func receiverFor(sink sinkFunc) *Receiver { return New(sink, slog.New(slog.DiscardHandler)) }

// byID ends each event the way that its id says.
func byID(_ context.Context, e *event.Event) (engine.Outcome, error) {
	switch e.ID() {
	case "refused":
		return engine.Outcome{Failed: true}, nil
	case "throttled":
		return engine.Outcome{Retry: &fault.Error{Cause: fault.Throttled, Message: "slow down", RetryAfter: 2500 * time.Millisecond}}, nil
	case "down":
		return engine.Outcome{Retry: fault.New(fault.ServerError, "x%s", strings.Repeat("é", 1000))}, nil
	case "unusable":
		return engine.Outcome{}, errors.New("names no object")
	case "panic":
		panic(fixture.Secret)
	default:
		return engine.Outcome{}, nil
	}
}

func eventWithID(id string) string {
	return `{"specversion":"1.0","source":"/s","type":"t","id":"` + id + `"}`
}

func batchOf(ids ...string) string {
	for i, id := range ids {
		ids[i] = eventWithID(id)
	}
	return "[" + strings.Join(ids, ",") + "]"
}

// post takes further headers as names and values in turn.
func post(contentType, body string, headers ...string) *http.Request {
	request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	request.Header.Set("Content-Type", contentType)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	return request
}

func binary(body string) *http.Request {
	return post("application/json", body, "ce-specversion", "1.0", "ce-id", "1", "ce-source", "/s", "ce-type", "t")
}

func unsized(request *http.Request) *http.Request {
	request.ContentLength = -1
	return request
}

// answer also checks what Knative's senders need of every answer.
func answer(t *testing.T, r *Receiver, request *http.Request) *httptest.ResponseRecorder {
	t.Helper()
	got := httptest.NewRecorder()
	r.ServeHTTP(got, request)
	assert.Contains(t, []int{200, 400, 401, 403, 405, 413, 415, 429, 503}, got.Code)
	assert.Equal(t, got.Code == http.StatusOK, got.Body.Len() == 0)
	assert.Equal(t, got.Code == http.StatusTooManyRequests || got.Code == http.StatusServiceUnavailable, got.Header().Get("Retry-After") != "")
	assert.Less(t, got.Body.Len(), 700)
	assert.True(t, utf8.Valid(got.Body.Bytes()))
	return got
}

func TestAnswers(t *testing.T) {
	largest := strings.Repeat(" ", maxBody)
	for name, tc := range map[string]struct {
		request           *http.Request
		delivered, status int
		says, retryAfter  string
	}{
		"binary":                     {binary("{}"), 1, 200, "", ""},
		"structured, as typed":       {post("Application/CloudEvents+JSON ; charset=utf-8", "\uFEFF"+eventWithID("1")), 1, 200, "", ""},
		"a batch":                    {post(batched+";charset=utf-8", "\n"+batchOf("1", "2")+"\r\n"), 2, 200, "", ""},
		"an empty batch":             {post(batched, "[]"), 0, 200, "", ""},
		"a lasting refusal":          {post(structured, eventWithID("refused")), 1, 200, "", ""},
		"the largest body":           {unsized(binary(largest)), 1, 200, "", ""},
		"an unusable event":          {post(structured, eventWithID("unusable")), 1, 400, "names no object", ""},
		"no id":                      {post(structured, eventWithID("")), 0, 400, `attribute "id"`, ""},
		"no version":                 {post("", "", "ce-type", "t"), 0, 400, "specversion", ""},
		"broken JSON":                {post(structured, `{"`+fixture.Secret+`"}`), 0, 400, "malformed", ""},
		"an invalid member":          {post(batched, batchOf("1", "")), 0, 400, "event 2 of the batch", ""},
		"a batch that is cut short":  {post(batched, "["+eventWithID("1")), 0, 400, "cut short", ""},
		"two batches":                {post(batched, "[] []"), 0, 400, "nothing after it", ""},
		"no array":                   {post(batched, "null"), 0, 400, "JSON array", ""},
		"GET":                        {httptest.NewRequest(http.MethodGet, "/", nil), 0, 405, "POST", ""},
		"too large":                  {binary(largest + " "), 0, 413, "8 MiB", ""},
		"too large, unannounced":     {unsized(binary(largest + " ")), 0, 413, "8 MiB", ""},
		"the longest batch":          {post(batched, batchOf(slices.Repeat([]string{"1"}, maxBatch)...)), maxBatch, 200, "", ""},
		"too long a batch":           {post(batched, batchOf(slices.Repeat([]string{"1"}, maxBatch+1)...)), 0, 413, "25,000 events", ""},
		"too many values":            {binary(strings.Repeat("[{},", 200_000)), 0, 413, "500,000 values", ""},
		"plain JSON":                 {post("application/json", eventWithID("1")), 0, 415, structured, ""},
		"another format":             {post("application/cloudevents+avro", ""), 0, 415, "only the JSON format", ""},
		"compression":                {post(structured, "", "Content-Encoding", "gzip"), 0, 415, "gzip", ""},
		"throttling":                 {post(structured, eventWithID("throttled")), 1, 429, "slow down", "3"},
		"a failure with a long text": {post(structured, eventWithID("down")), 1, 503, "xé", "1"},
		"a panic":                    {post(structured, eventWithID("panic")), 1, 503, "failed on this event", "1"},
		"a batch worth a retry":      {post(batched, batchOf("unusable", "down", "unusable", "1")), 4, 503, "xé", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			delivered := 0
			got := answer(t, receiverFor(func(ctx context.Context, e *event.Event) (engine.Outcome, error) {
				delivered++
				return byID(ctx, e)
			}), tc.request)
			assert.Equal(t, tc.status, got.Code)
			assert.Equal(t, tc.delivered, delivered)
			assert.Equal(t, tc.retryAfter, got.Header().Get("Retry-After"))
			assert.Contains(t, got.Body.String(), tc.says)
			assert.NotContains(t, got.Body.String(), fixture.Secret)
		})
	}
}

func TestTooManyInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		done := make(chan struct{})
		r := receiverFor(func(ctx context.Context, e *event.Event) (engine.Outcome, error) {
			<-done
			return byID(ctx, e)
		})
		for range maxInFlight {
			go answer(t, r, binary(""))
		}
		synctest.Wait()
		assert.Equal(t, http.StatusTooManyRequests, answer(t, r, binary("")).Code)
		close(done)
		synctest.Wait()
		assert.Equal(t, http.StatusOK, answer(t, r, binary("")).Code)
	})
}

func FuzzReceiver(f *testing.F) {
	f.Add(structured, "", eventWithID("down"))
	f.Add(batched, "", batchOf("1", "unusable"))
	f.Add("application/json", "dev.knative.apiserver.resource.add", string(fixture.JSON(fixture.Pod("p"))))
	r := receiverFor(func(ctx context.Context, e *event.Event) (engine.Outcome, error) {
		hint, _, err := event.ParseHint(e)
		if err == nil {
			_, err = hint.Payload()
		}
		if err != nil {
			return engine.Outcome{}, err
		}
		return byID(ctx, e)
	})
	f.Fuzz(func(t *testing.T, contentType, eventType, body string) {
		got := answer(t, r, post(contentType, body, "ce-specversion", "1.0", "ce-id", "1", "ce-source", "/s", "ce-type", eventType))
		if !strings.Contains(body, "panic") {
			assert.NotContains(t, got.Body.String(), "failed on this event")
		}
	})
}
