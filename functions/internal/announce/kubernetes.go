package announce

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"

	"github.com/epilog-k8s/epilog/shared/handler"
)

// EventPoster creates Kubernetes Events.
type EventPoster interface {
	PostEvent(ctx context.Context, e *corev1.Event) error
}

// ToKubernetes posts the Events that changes ask for.
func ToKubernetes(cluster EventPoster, log *slog.Logger) *Queue {
	limits := lru.New(jobsLimited)
	return start(&Queue{
		name: "a Kubernetes Event", log: log,
		wants: func(f handler.Finding) bool {
			return f.State != handler.Planned && len(f.Announce) > 0 && allowed(limits, f.Announce[0])
		},
		send: func(ctx context.Context, f handler.Finding) error {
			// Any write of another kind makes the next consistent listing of pods wait for the
			// API server's cache, up to 100 ms. An Event for each pod held a serial Job to ten pods
			// a second, so a Job's Events wait for the next full second and go together.
			select {
			case <-time.After(min(time.Until(f.Time.Truncate(time.Second).Add(time.Second)), time.Second)):
			case <-ctx.Done():
			}
			var errs []error
			for _, a := range f.Announce {
				errs = append(errs, cluster.PostEvent(ctx, kubernetesEvent(f, a)))
			}
			return errors.Join(errs...)
		},
	})
}

// A Job of 10,000 pods must not post 10,000 Events. These are the limits of Kubernetes' own controllers.
const (
	eventBurst  = 25
	eventRefill = 5 * time.Minute
	jobsLimited = 4096
)

func allowed(limits *lru.Cache, a handler.Announcement) bool {
	key := string(a.On.UID) + a.Reason
	limit, known := limits.Get(key)
	if !known {
		limit = rate.NewLimiter(rate.Every(eventRefill), eventBurst)
		limits.Add(key, limit)
	}
	return limit.(*rate.Limiter).Allow()
}

func kubernetesEvent(f handler.Finding, a handler.Announcement) *corev1.Event {
	at := metav1.NewTime(f.Time)
	e := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: a.On.Namespace, GenerateName: "epilog-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: a.On.APIVersion, Kind: a.On.Kind, Namespace: a.On.Namespace, Name: a.On.Name, UID: a.On.UID,
		},
		Type: corev1.EventTypeNormal, Action: string(f.Action), Reason: a.Reason, Message: a.Message,
		Source: corev1.EventSource{Component: "epilog-" + f.Handler}, ReportingController: "epilog.dev/" + f.Handler,
		FirstTimestamp: at, LastTimestamp: at, Count: 1,
	}
	if a.Warning {
		e.Type = corev1.EventTypeWarning
	}
	return e
}
