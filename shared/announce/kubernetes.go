package announce

import (
	"context"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/shared/plan"
)

// EventPoster creates Kubernetes Events.
type EventPoster interface {
	PostEvent(ctx context.Context, e *corev1.Event) error
}

// ToKubernetes puts an Event on each object that survives a change. One for
// an object that is gone would cost as much as the change, and nobody would see it.
func ToKubernetes(cluster EventPoster, log *slog.Logger) *Queue {
	return start(&Queue{
		name: "a Kubernetes Event", log: log,
		wants: func(f plan.Finding) bool { return f.State == plan.Applied && f.Survives },
		send:  func(ctx context.Context, f plan.Finding) error { return cluster.PostEvent(ctx, kubernetesEvent(f)) },
	})
}

func kubernetesEvent(f plan.Finding) *corev1.Event {
	at := metav1.NewTime(f.Time)
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, GenerateName: "epilog-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: f.Object.Header().APIVersion, Kind: f.Kind, Namespace: f.Namespace, Name: f.Name, UID: f.UID,
		},
		Type: corev1.EventTypeNormal, Action: string(f.Action), Reason: f.Reason, Message: string(f.Action) + ": " + f.Message,
		Source: corev1.EventSource{Component: "epilog-" + f.Handler}, ReportingController: "epilog.dev/" + f.Handler,
		FirstTimestamp: at, LastTimestamp: at, Count: 1,
	}
}
