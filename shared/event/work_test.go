package event_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/event"
)

const oneSubject = `{"kind":"Pod","namespace":"a","name":"p"}`

func workEvent(data string) *event.Event {
	e := event.New(event.WorkType, "test", time.Now())
	e.DataEncoded = []byte(data)
	return &e
}

func TestWorkIsAddressedByAttributes(t *testing.T) {
	assert.Nil(t, event.Work{}.Event(time.Now()))

	e := event.Work{Handlers: []event.HandlerWork{{Name: "workloadgc", Sweep: true}}, Unfinished: []string{"orphanpod"}}.Event(time.Now())

	require.NoError(t, e.Validate())
	assert.Equal(t, map[string]any{"forworkloadgc": "true", "fortriage": "true"}, e.Extensions())
	assert.JSONEq(t, `{"handlers":[{"name":"workloadgc","sweep":true}],"unfinished":["orphanpod"]}`, string(e.Data()))
}

func TestBadWorkIsRefused(t *testing.T) {
	for data, says := range map[string]string{
		``:               "not a list of work",
		`{"handlers":3}`: "not a list of work",
		`{"handlers":[{"name":"h","subjects":[{"kind":"Pod","name":"p"}]}]}`:                                              "lacks its kind, namespace or name",
		`{"handlers":[{"name":"h","subjects":[` + strings.Repeat(oneSubject+",", event.MaxSubjects) + oneSubject + `]}]}`: "more than 32 subjects",
	} {
		_, err := event.ParseWork(workEvent(data))
		assert.ErrorContains(t, err, says)
	}
}

func FuzzParseWork(f *testing.F) {
	f.Add(`{"handlers":[{"name":"h","sweep":true,"subjects":[` + oneSubject + `]}],"unfinished":["h"]}`)
	f.Fuzz(func(t *testing.T, data string) {
		work, _ := event.ParseWork(workEvent(data))
		for _, h := range work.Handlers {
			require.LessOrEqual(t, len(h.Subjects), event.MaxSubjects)
			for _, subject := range h.Subjects {
				require.NotEmpty(t, subject.Namespace)
			}
		}
	})
}
