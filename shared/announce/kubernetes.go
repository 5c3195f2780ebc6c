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

	"github.com/epilog-k8s/epilog/shared/plan"
)

// EventPoster creates Kubernetes Events.
type EventPoster interface {
	PostEvent(ctx context.Context, e *corev1.Event) error
}

// ToKubernetes puts an Event on each object that survives a change. One for
// an object that is gone would cost as much as the change, and nobody would see it.
func ToKubernetes(cluster EventPoster, log *slog.Logger) *Queue {
	limits := lru.New(jobsLimited)
	return start(&Queue{
		name: "a Kubernetes Event", log: log,
		wants: func(f plan.Finding) bool {
			return f.State == plan.Applied && f.Survives || f.State != plan.Planned && len(f.Announce) > 0 && allowed(limits, f.Announce[0])
		},
		send: func(ctx context.Context, f plan.Finding) error {
			announcements := f.Announce
			if len(announcements) == 0 {
				announcements = []plan.Announcement{{On: f.Object.Header(), Why: plan.Because(f.Reason, "%s: %s", f.Action, f.Message)}}
			}
			// Any write of another kind makes the next consistent listing of pods wait for the
			// API server's cache, up to 100 ms. An Event for each pod held a serial Job to ten pods
			// a second, so a Job's Events wait for the next full second and go together.
			if len(f.Announce) > 0 {
				time.Sleep(min(time.Until(f.Time.Truncate(time.Second).Add(time.Second)), time.Second))
			}
			var errs []error
			for _, a := range announcements {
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

func allowed(limits *lru.Cache, a plan.Announcement) bool {
	key := string(a.On.UID) + a.Reason
	limit, known := limits.Get(key)
	if !known {
		limit = rate.NewLimiter(rate.Every(eventRefill), eventBurst)
		limits.Add(key, limit)
	}
	return limit.(*rate.Limiter).Allow()
}

func kubernetesEvent(f plan.Finding, a plan.Announcement) *corev1.Event {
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
