package store

import (
	"bytes"
	"maps"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/object"
)

const (
	redactedAttribute = "epilogredacted"
	refusalAttribute  = "knativeerrordata"
)

// fields says which members of a JSON object, or of each in an array, are kept. Nil keeps a value whole.
type fields map[string]fields

func keep(names ...string) fields { return fields{}.and(names...) }

func (f fields) and(names ...string) fields {
	more := maps.Clone(f)
	for _, name := range names {
		more[name] = nil
	}
	return more
}

func (f fields) with(name string, inner fields) fields {
	more := maps.Clone(f)
	more[name] = inner
	return more
}

// redact cuts an event's data down to the allowlist. Data that epilog does not know has no safe part.
func redact(e *event.Event) {
	// A dead letter carries the answer of whoever refused it, which can quote the data.
	if _, answered := e.Extensions()[refusalAttribute]; answered {
		e.SetExtension(refusalAttribute, nil)
		e.SetExtension(redactedAttribute, true)
	}
	var allowed fields
	switch {
	case len(e.Data()) == 0:
		return
	case strings.HasPrefix(e.Type(), event.ChangePrefix):
		allowed = findingFields
	case event.Known(e.Type()) && !event.Sweeps(e.Type()):
		allowed = objectFields
	}
	var kept bytes.Buffer
	in, out := jsontext.NewDecoder(bytes.NewBuffer(e.Data()), object.JSON), jsontext.NewEncoder(&kept, object.JSON)
	if e.DataEncoded = nil; allowed != nil && in.PeekKind() == '{' && allowed.copy(out, in) == nil {
		e.DataEncoded = kept.Bytes()
		e.SetDataContentType("application/json")
	}
	e.SetExtension(redactedAttribute, true)
}

func (f fields) copy(out *jsontext.Encoder, in *jsontext.Decoder) error {
	kind := in.PeekKind()
	if f == nil || kind != '{' && kind != '[' {
		value, err := in.ReadValue()
		if err != nil {
			return err
		}
		if f != nil {
			value = jsontext.Value("null") // not the shape that the allowlist knows
		}
		return out.WriteValue(value)
	}

	if err := copyToken(out, in); err != nil {
		return err
	}
	for next := in.PeekKind(); next != '}' && next != ']'; next = in.PeekKind() {
		copyNext := f.copyMember
		if kind == '[' {
			copyNext = f.copy
		}
		if err := copyNext(out, in); err != nil {
			return err
		}
	}
	return copyToken(out, in)
}

func (f fields) copyMember(out *jsontext.Encoder, in *jsontext.Decoder) error {
	name, err := in.ReadToken()
	if err != nil {
		return err
	}
	inner, allowed := f[name.String()]
	if !allowed {
		return in.SkipValue()
	}
	if err := out.WriteToken(name); err != nil {
		return err
	}
	return inner.copy(out, in)
}

func copyToken(out *jsontext.Encoder, in *jsontext.Decoder) error {
	token, err := in.ReadToken()
	if err != nil {
		return err
	}
	return out.WriteToken(token)
}
