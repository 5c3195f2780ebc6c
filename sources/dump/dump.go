// Package dump reads what "kubectl get -o json" and "-o yaml" print, one object at a time.
package dump

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/input"
	"github.com/epilog-k8s/epilog/shared/object"
)

var errNotObjects = errors.New(`this is not a Kubernetes object or list; save one with "kubectl get ... -o json" or "-o yaml"`)

// reader is one file's worth of reading.
type reader struct {
	text input.Text
	emit func(object.Object)
	// itemKind is what a typed list, such as a PodList, says its items are.
	itemKind  schema.GroupKind
	documents int
}

// Read passes on every object in the file. It stops at the first that it cannot
// read, because decisions made from part of a file could be wrong.
func Read(file io.Reader, emit func(object.Object)) error {
	r := &reader{text: input.NewText(file), emit: emit}
	first, err := r.text.FirstByte()
	switch {
	case errors.Is(err, io.EOF):
		err = nil
	case err != nil:
	case first == '{' || first == '[':
		err = r.json(r.text)
	default:
		err = r.yaml()
	}
	if err == nil && r.documents == 0 {
		return errors.New("it is empty")
	}
	return err
}

func (r *reader) object(data []byte) error {
	identity, err := object.Identify(data)
	if err != nil {
		return err
	}
	kind := identity.Ref.Kind
	if kind.Kind == "" {
		kind = r.itemKind
	} else if identity.APIVersion == "" {
		return fmt.Errorf("%.200q has no apiVersion", identity.Ref)
	}
	if kind.Kind == "" || identity.Ref.Name == "" {
		return errNotObjects
	}
	// Skipping it as some other kind would hide it without a word.
	for _, known := range []schema.GroupKind{object.PodKind, object.JobKind, object.WorkloadKind} {
		if kind != known && strings.EqualFold(kind.String(), known.String()) {
			return fmt.Errorf("kind %q must be spelt %q", kind, known)
		}
	}
	obj, err := object.Decode(kind, data)
	if err != nil {
		return fmt.Errorf("%.200q: %w", identity.Ref, err)
	}
	r.emit(obj)
	return nil
}
