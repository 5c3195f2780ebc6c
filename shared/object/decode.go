package object

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// JSON are the options for reading objects. Like Kubernetes' own decoder they accept repeated
// names, broken UTF-8 and a comma in a time. The first two also make skipping fields cheaper.
var JSON = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsonv1.ParseTimeWithLooseRFC3339(true))

// maxDepth is the decoder's limit on nesting, whose error it does not export.
const maxDepth = 10_000

// Decode reads one object of the given kind.
func Decode(kind schema.GroupKind, data []byte) (Object, error) {
	obj := blank(kind)
	if job, isJob := obj.(*Job); isJob {
		return settle(obj, kind, job.decode(data))
	}
	return settle(obj, kind, json.Unmarshal(data, decodable(obj, kind), JSON))
}

// DecodeItem reads the next item of a list. One whose fields make no sense is
// returned as far as it could be read, with Malformed set, so that it costs no other item.
func DecodeItem(kind schema.GroupKind, in *jsontext.Decoder) (Object, error) {
	obj, depth := blank(kind), in.StackDepth()
	var err error
	if job, isJob := obj.(*Job); isJob {
		var data jsontext.Value
		if data, err = in.ReadValue(); err == nil {
			err = job.decode(data)
		}
	} else {
		err = json.UnmarshalDecode(in, decodable(obj, kind))
	}
	if _, wellFormed := errors.AsType[*json.SemanticError](err); wellFormed && obj.Header().Name != "" {
		obj.Header().Malformed = Unquoted(err)
		for err = nil; err == nil && in.StackDepth() > depth; {
			_, err = in.ReadToken()
		}
	}
	return settle(obj, kind, err)
}

func (j *Job) decode(data []byte) error {
	err := json.Unmarshal(data, j, JSON)
	if j.Spec.ManagedBy == JobRunner {
		j.Whole = bytes.Clone(data)
	}
	return err
}

func blank(kind schema.GroupKind) Object {
	switch kind {
	case PodKind:
		return &Pod{}
	case WorkloadKind:
		return &Workload{}
	case JobKind:
		return &Job{}
	default:
		return &Other{}
	}
}

// decodable leaves out the spec and status of a kind whose shape is unknown.
func decodable(obj Object, kind schema.GroupKind) interface{ Header() *Head } {
	if other, ok := obj.(*Other); ok && !understood(kind) {
		return &other.Head
	}
	return obj
}

func settle(obj Object, kind schema.GroupKind, err error) (Object, error) {
	if err != nil {
		return nil, Unquoted(err)
	}
	head := obj.Header()
	// The items of a typed list need not repeat their kind.
	head.APIVersion, head.Kind = cmp.Or(head.APIVersion, kind.Group+"/"), cmp.Or(head.Kind, kind.Kind)
	if head.GroupKind() != kind {
		return nil, fmt.Errorf("found a %.80q where a %.80q was announced", head.GroupKind(), kind)
	}
	head.Annotations = knownAnnotations(head.Annotations)
	return obj, nil
}

// Unquoted rewords a JSON error so that it names the field or the place, and never quotes a value.
func Unquoted(err error) error {
	if broken, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("the JSON is cut short: %w", io.ErrUnexpectedEOF)
		}
		if strings.Count(string(broken.JSONPointer), "/") >= maxDepth {
			return fmt.Errorf("the JSON is nested too deeply at byte %d: the limit is 10,000 levels", broken.ByteOffset+1)
		}
		// Not even the path is safe: after a stray quote, values are read as names.
		return fmt.Errorf("the JSON is malformed at byte %d", broken.ByteOffset+1)
	}
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		if wrong.JSONPointer == "" {
			return errors.New("expected a JSON object")
		}
		if wrong.GoType == reflect.TypeFor[time.Time]() {
			return fmt.Errorf("field %.200q is not an RFC 3339 time, such as 2026-06-01T12:00:00Z", wrong.JSONPointer)
		}
		return fmt.Errorf("field %.200q has a value of the wrong type or form", wrong.JSONPointer)
	}
	return err
}

// knownAnnotations drops the annotations that epilog has no use for. One of
// them, kubectl's last applied configuration, is a copy of the whole object.
func knownAnnotations(all map[string]string) map[string]string {
	maps.DeleteFunc(all, func(key, _ string) bool { return !KnownAnnotation(key) })
	return all
}

// KnownAnnotation reports whether epilog may read the annotation.
func KnownAnnotation(key string) bool {
	return strings.HasPrefix(key, "kueue.x-k8s.io/") ||
		strings.HasPrefix(key, "batch.kubernetes.io/") ||
		strings.HasPrefix(key, "epilog.dev/")
}
