package dump

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/object"
)

// json reads any number of objects, lists and arrays of objects.
func (r *reader) json(text io.Reader) error {
	in := jsontext.NewDecoder(text, object.JSON)
	for {
		var err error
		switch in.PeekKind() {
		case '{':
			err = r.document(in)
		case '[':
			err = r.items(in)
		default:
			if _, err = in.ReadValue(); errors.Is(err, io.EOF) {
				return nil
			} else if err == nil {
				err = errNotObjects
			}
		}
		if err != nil {
			return err
		}
		r.documents++
		r.itemKind = schema.GroupKind{}
		r.text.NextRecord()
	}
}

// document streams a list's items. It cannot know that it is in a list before it meets them.
func (r *reader) document(in *jsontext.Decoder) error {
	if _, err := in.ReadToken(); err != nil {
		return err
	}
	members := map[string]jsontext.Value{}
	isList := false
	for in.PeekKind() != '}' {
		token, err := in.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		if name == "items" && in.PeekKind() == '[' {
			isList, r.itemKind = true, itemKindOf(members)
			if err := r.items(in); err != nil {
				return err
			}
			continue
		}
		value, err := in.ReadValue()
		if err != nil {
			return err
		}
		members[name] = bytes.Clone(value)
	}
	if _, err := in.ReadToken(); err != nil || isList || members["items"].Kind() == 'n' {
		return err
	}
	whole, err := json.Marshal(members, object.JSON)
	if err != nil {
		return err
	}
	return r.object(whole)
}

func (r *reader) items(in *jsontext.Decoder) error {
	if _, err := in.ReadToken(); err != nil {
		return err
	}
	for n := 1; in.PeekKind() != ']'; n++ {
		item, err := in.ReadValue()
		if err == nil {
			err = r.object(item)
		}
		if err != nil {
			return fmt.Errorf("item %d: %w", n, err)
		}
		r.text.NextRecord()
	}
	_, err := in.ReadToken()
	return err
}

func itemKindOf(list map[string]jsontext.Value) schema.GroupKind {
	text := func(name string) string { return strings.Trim(string(list[name]), `"`) }
	return object.KindOf(text("apiVersion"), strings.TrimSuffix(text("kind"), "List"))
}
