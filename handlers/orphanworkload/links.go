package orphanworkload

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/epilog-k8s/epilog/shared/batch"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/kueue"
	"github.com/epilog-k8s/epilog/shared/object"
)

// byLink has one index for pods and one for each kind of controller. Every orphan of a round
// shares its listing, which has no selector because annotations and owners cannot be selected on.
var byLink = func() map[schema.GroupKind]*handler.Index {
	indexes := map[schema.GroupKind]*handler.Index{}
	for _, kind := range object.JobKinds() {
		indexes[kind] = &handler.Index{Kind: kind, Keys: links}
	}
	return indexes
}()

var (
	uidLabels  = []string{batch.JobUIDLabel, batch.OldJobUIDLabel, "jobset.sigs.k8s.io/jobset-uid"}
	nameLabels = func() []string {
		labels := sets.New[string]()
		for _, kind := range object.JobKinds() {
			jobType, _ := object.JobTypeOf(kind)
			labels.Insert(jobType.NameLabel)
		}
		return sets.List(labels.Delete(""))
	}()
)

// These are the keys of byLink. Each is "" if it has no value, and nothing is filed there.
func is(uid types.UID) string            { return key("is", string(uid)) }
func childOf(uid types.UID) string       { return key("child", string(uid)) }
func inWorkload(name string) string      { return key("workload", name) }
func inSlices(first string) string       { return key("slices", first) }
func labelled(label, name string) string { return key(label, name) }

func key(link, value string) string {
	if link == "" || value == "" {
		return ""
	}
	return link + "=" + value
}

// links returns everything on a pod or a controller that may tie it to a job or a Workload.
func links(obj object.Object) []string {
	head := obj.Header()
	keys := []string{
		is(head.UID),
		inWorkload(head.Annotations[kueue.WorkloadAnnotation]),
		inWorkload(head.AnnotationOrLabel(kueue.GroupNameKey)),
		inWorkload(head.AnnotationOrLabel(kueue.PrebuiltKey)),
		inSlices(head.Annotations[kueue.FirstSliceAnnotation]),
	}
	for _, ref := range head.Owners {
		keys = append(keys, childOf(ref.UID))
	}
	for _, label := range uidLabels {
		keys = append(keys, childOf(types.UID(head.Labels[label])))
	}
	for _, label := range nameLabels {
		keys = append(keys, labelled(label, head.Labels[label]))
	}
	if active(obj) {
		keys = append(keys, nameLinks(head)...)
	}
	return keys
}

// nameLinks returns the jobs that an object or its controller may be named after. Frameworks
// name what they make as in "train-workers-0", and that is all that a controller leaves behind.
func nameLinks(head *object.Head) []string {
	name, link := head.Name, unclaimed
	switch controller := head.Controller(); {
	case controller != nil:
		name, link = controller.Name, controlledBy(head.OwnerRef(*controller).Kind)
	case head.Labels[kueue.ManagedLabel] == "true": // it has a Workload of its own
		return nil
	case head.Labels[batch.JobUIDLabel] != "" || head.Labels[batch.OldJobUIDLabel] != "":
		link = controlledBy(object.JobKind)
	}
	keys := []string{key(link, name)}
	for i, letter := range name {
		if letter == '-' {
			keys = append(keys, key(link, name[:i]))
		}
	}
	return keys
}

// unclaimed is the link of a name that has no controller to go with it.
const unclaimed = "name"

func controlledBy(kind schema.GroupKind) string { return "name of " + kind.Kind }

const controlled = "controlled"

// onePodPerController is where tracing starts for a kind of job whose labels and names are not known.
var onePodPerController = &handler.Index{
	Kind: object.PodKind,
	Key: func(obj object.Object) string {
		if !active(obj) || obj.Header().Controller() == nil {
			return ""
		}
		return controlled
	},
	Reduce: func(pods []object.Object) []object.Object {
		seen := sets.New[types.UID]()
		return slices.DeleteFunc(pods, func(pod object.Object) bool {
			uid := pod.Header().Controller().UID
			repeated := seen.Has(uid)
			seen.Insert(uid)
			return repeated
		})
	},
}
