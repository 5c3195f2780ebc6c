package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// reader reads one YAML node. Working on nodes is what gives every error its line.
type reader = func(*yaml.Node) error

type field struct {
	name string
	read reader
}

type placedError struct {
	line int
	err  error
}

func (e placedError) Error() string { return fmt.Sprintf("line %d: %.500s", e.line, e.err.Error()) }

// at gives an error the node's line, unless it has a nearer one.
func at(node *yaml.Node, err error) error {
	if _, placed := errors.AsType[placedError](err); placed || err == nil {
		return err
	}
	return placedError{node.Line, err}
}

func mapping(node *yaml.Node, fields ...field) error {
	var known, seen []string
	for _, f := range fields {
		known = append(known, f.name)
	}
	if node.Kind != yaml.MappingNode {
		return at(node, fmt.Errorf("expected the keys %s", strings.Join(known, ", ")))
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, key.Value) })
		switch {
		case i < 0:
			return at(key, fmt.Errorf("%.40q is not one of %s", key.Value, strings.Join(known, ", ")))
		case slices.Contains(seen, known[i]):
			return at(key, fmt.Errorf("%s is given twice", known[i]))
		case value.Kind == yaml.AliasNode:
			return at(key, fmt.Errorf("%s: aliases are not supported; write the value out", known[i]))
		}
		seen = append(seen, known[i])
		if err := fields[i].read(value); err != nil {
			if _, placed := errors.AsType[placedError](err); !placed {
				err = at(value, fmt.Errorf("%s: %w", known[i], err))
			}
			return err
		}
	}
	return nil
}

func each(read reader) reader {
	return func(node *yaml.Node) error {
		if node.Kind != yaml.SequenceNode {
			return errors.New("must be a list")
		}
		for _, item := range node.Content {
			if err := read(item); err != nil {
				return at(item, err)
			}
		}
		return nil
	}
}

func scalar(read func(string) error) reader {
	return func(node *yaml.Node) error {
		text := strings.TrimSpace(node.Value)
		if node.Kind != yaml.ScalarNode || node.Tag == "!!null" || text == "" {
			return errors.New("must be a single value")
		}
		return read(text)
	}
}

// list takes one value or several. None would match everything, which nobody who writes an empty list means.
func list(read func(string) error) reader {
	return func(node *yaml.Node) error {
		switch {
		case node.Kind == yaml.ScalarNode:
			return scalar(read)(node)
		case len(node.Content) == 0:
			return errors.New("must not be empty; leave it out to match all")
		default:
			return each(scalar(read))(node)
		}
	}
}
