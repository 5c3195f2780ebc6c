package service

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/sources/receiver"
)

// deadLetterPath is where triage is sent the events that a Broker has given up on. Some lack the attributes that would show it.
const deadLetterPath = "/dead-letters"

// replyLog logs the work that triage passes on.
type replyLog struct {
	receiver.Sink
	log *slog.Logger
}

func (r replyLog) Handle(ctx context.Context, e *event.Event) (engine.Outcome, error) {
	outcome, err := r.Sink.Handle(ctx, e)
	if outcome.Reply != nil {
		work, _ := event.ParseWork(outcome.Reply) // it is triage's own
		for _, h := range work.Handlers {
			r.log.Info("passed on", "handler", h.Name, "subjects", len(h.Subjects), "sweep", h.Sweep, "cause", e.ID(), "event", outcome.Reply.ID())
		}
	}
	return outcome, err
}

// deadLetters counts and logs events. It acts on none, so they cannot go round again.
type deadLetters struct {
	count func()
	log   *slog.Logger
}

func (d deadLetters) Handle(_ context.Context, e *event.Event) (engine.Outcome, error) {
	d.count()
	d.log.Warn("an event could not be delivered; its work is left to the next sweep",
		"event", e.ID(), "type", e.Type(), "destination", event.Extension(e, "knativeerrordest"), "status", event.Extension(e, "knativeerrorcode"))
	return engine.Outcome{}, nil
}

// withDeadLetters takes dead letters from the same senders as other events.
func (s *Service) withDeadLetters(events *receiver.Receiver) (http.Handler, error) {
	count, err := s.telemetry.CountDeadLetters()
	dead := receiver.New(deadLetters{count, s.Log}, s.Log)
	dead.Senders = events.Senders
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == deadLetterPath {
			dead.ServeHTTP(w, r)
		} else {
			events.ServeHTTP(w, r)
		}
	}), err
}
