package dump

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"

	"github.com/epilog-k8s/epilog/sources/internal/input"
)

var errAliases = errors.New("with its aliases expanded")

// checkAliases refuses YAML that stands for more than a record may hold. It measures
// the parsed nodes, because decoding pays for each alias anew.
func checkAliases(text []byte) error {
	if !bytes.Contains(text, []byte("&")) || !bytes.Contains(text, []byte("*")) {
		return nil
	}
	var total extent
	for in := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := in.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := total.add(&document, map[*yaml.Node]extent{}); err != nil {
			return fmt.Errorf("%w, %w", errAliases, err)
		}
	}
}

// extent is how much some YAML stands for.
type extent struct{ bytes, values int }

func (e *extent) add(node *yaml.Node, anchors map[*yaml.Node]extent) error {
	before, aliased := *e, anchors[node.Alias]
	e.bytes += aliased.bytes + len(node.Value)
	e.values += aliased.values + len(node.Content)
	if node.Kind == yaml.MappingNode {
		e.values -= len(node.Content) / 2 // the keys
	}
	for _, child := range node.Content {
		if err := e.add(child, anchors); err != nil {
			return err
		}
	}
	if node.Anchor != "" {
		anchors[node] = extent{e.bytes - before.bytes, e.values - before.values}
	}
	return e.check()
}

func (e *extent) check() error {
	switch {
	case e.bytes > input.MaxRecord:
		return input.ErrTooLarge
	case e.values > input.MaxValues:
		return input.ErrTooManyValues
	default:
		return nil
	}
}
