package explain

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/engine"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/policy"
)

const kueueWebhookSuffix = ".kb.io"

var understoodFinalizers = []string{kueue.PodFinalizer, kueue.WorkloadFinalizer, batch.TrackingFinalizer}

// advise adds what no handler says: about nodes and others' finalizers, and what a person can do.
func (q *inquiry) advise(ctx context.Context, n *Node) {
	head := n.Object.Header()
	for _, finalizer := range head.Finalizers {
		if head.Deleting() && !slices.Contains(understoodFinalizers, finalizer) && !n.has("ForeignFinalizer") {
			n.Facts = append(n.Facts, finalizer+" is another controller's, and epilog leaves it; find out why that controller has not finished")
		}
	}
	switch obj := n.Object.(type) {
	case *object.Pod:
		if obj.Deleting() && obj.Bound() && !obj.Terminal() {
			q.adviseOnNode(ctx, n, obj)
		}
	case *object.Workload:
		if obj.Finished() && !obj.Deleting() && len(n.Findings) == 0 && n.Next.IsZero() {
			n.Facts = append(n.Facts, "no retention ends it, so it is kept; see --retention and --policy")
		}
		if q.outlivesOwner(ctx, obj) {
			n.Facts = append(n.Facts, "its owner has ended, but Kueue has not finished it; check that Kueue is running")
		}
	}
	for _, f := range n.Findings {
		for _, advice := range q.adviceOn(ctx, f) {
			// A group's way out is said once, not for each of its pods.
			if !q.advised[advice.When] {
				q.advised[advice.When] = true
				n.Advice = append(n.Advice, advice)
			}
		}
	}
}

func (n *Node) has(reason string) bool {
	return slices.ContainsFunc(n.Findings, func(f handler.Finding) bool { return f.Reason == reason })
}

func (q *inquiry) adviceOn(ctx context.Context, f handler.Finding) []Advice {
	kubectl := func(verb, kind, name string, rest ...string) string {
		if kind != "namespace" {
			rest = append([]string{"-n", f.Namespace}, rest...)
		}
		return q.kubectl(append([]string{verb, kind, name}, rest...)...)
	}
	pod, isPod := f.Object.(*object.Pod)
	switch {
	case f.State == handler.Planned:
		return []Advice{{"to let epilog make its changes in namespace " + f.Namespace, q.epilog(slices.Concat([]string{"sweep"}, q.Decide, []string{"-n", f.Namespace, "--apply"})...)}}
	case isPod && slices.Contains([]string{"AwaitingReplacement", "LastOwner", "GroupUnfinished"}, f.Reason):
		group := kueue.Group(pod)
		ways := []Advice{{"to end pod group " + group + " now, which deletes all its pods, running ones too", kubectl("delete", "workload", group, "--wait=false")}}
		if members, _ := q.reader.Find(ctx, kueue.PodsByGroup.Query(pod.Namespace, group)); len(members) > 0 { // the tree says if they cannot be read
			words := []string{"delete", "pod", "-n", pod.Namespace, "--wait=false", "--ignore-not-found"}
			for _, member := range members {
				words = append(words, member.Header().Name)
			}
			ways[0].Command += " && " + q.kubectl(words...)
		}
		if !kueue.Serving(pod) {
			ways = slices.Insert(ways, 0, Advice{
				"if no replacement will come, let pod group " + group + " finish once its other pods have ended",
				kubectl("annotate", "pod", pod.Name, kueue.RetriableAnnotation+"=false", "--overwrite"),
			})
		}
		return ways
	case f.Reason == "Held":
		holder, _ := engine.Holder(ctx, q.reader, f.Object) // the finding was made from the same reads
		if holder == nil {
			return nil
		}
		kind, name := strings.ToLower(holder.GroupKind().String()), holder.Name
		return []Advice{{"to lift the hold on " + kind + " " + name,
			kubectl("annotate", kind, name, policy.HoldKey+"-") + " && " + kubectl("label", kind, name, policy.HoldKey+"-")}}
	case f.Reason == "InvalidRetention":
		return []Advice{{"to give " + f.Name + " a retention that can be read", kubectl("annotate", "workload", f.Name, policy.RetentionKey+"=7d", "--overwrite")}}
	case f.Cause() == fault.WebhookDown && !strings.Contains(f.Message, kueueWebhookSuffix):
		return []Advice{{"to find the service behind that webhook", q.kubectl("describe", "validatingwebhookconfigurations,mutatingwebhookconfigurations")}}
	case f.Cause() == fault.WebhookDown:
		return []Advice{{"to see whether Kueue is up", q.kubectl("get", "deployments", "-A", "-l", "app.kubernetes.io/name=kueue")}}
	case f.Cause() == fault.NotServed && isPod:
		return []Advice{{"if Kueue has been uninstalled for good", q.epilog("release", "-n", f.Namespace)}}
	default:
		return nil
	}
}

func (q *inquiry) epilog(args ...string) string {
	return q.Program + " " + Shell(slices.Concat(args, q.Aim)...)
}

func (q *inquiry) kubectl(args ...string) string {
	return "kubectl " + Shell(slices.Concat(args, q.Aim)...)
}

func (q *inquiry) adviseOnNode(ctx context.Context, n *Node, pod *object.Pod) {
	name := pod.Spec.NodeName
	node, err := handler.Get[*object.Other](ctx, q.reader, object.Ref{Kind: object.NodeKind, Name: name})
	switch {
	case fault.Is(err, fault.Gone):
		n.Facts = append(n.Facts, "node "+name+" no longer exists; the pod garbage collector marks its pods Failed within minutes")
	case err != nil:
		n.Facts = append(n.Facts, fmt.Sprintf("cannot tell whether node %s is alive: %v", name, err))
	case node.Status.Conditions.Is("Ready"):
		n.Facts = append(n.Facts, "node "+name+" is ready, and its kubelet is stopping the pod")
	default:
		n.Facts = append(n.Facts, "node "+name+" is not ready, so nothing can confirm that the pod has stopped; it may still be running")
		n.Advice = append(n.Advice, Advice{
			"only once you know that the machine is off, let Kubernetes fail all its pods",
			q.kubectl("taint", "node", name, "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"),
		})
	}
}

var plainWord = regexp.MustCompile(`^[\w./:=,-]+$`)

// Shell joins words into a command that is safe to paste. A group's name, for one, can be any text.
func Shell(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
