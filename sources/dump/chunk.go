package dump

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v2"

	"github.com/epilog-k8s/epilog/shared/input"
	"github.com/epilog-k8s/epilog/shared/object"
)

// chunk is some lines that are YAML by themselves: one item of a list, or the rest of a document.
type chunk struct {
	text bytes.Buffer
	// numbers has each line's number in the file.
	numbers []int
}

func (c *chunk) empty() bool { return len(c.numbers) == 0 }

func (c *chunk) add(number int, line []byte) {
	c.text.Write(line)
	c.numbers = append(c.numbers, number)
}

// drain empties the chunk, and hands over what it held as JSON. It reads to the
// end because yaml.Unmarshal ignores whatever follows the first document.
func (c *chunk) drain(read func(data []byte) error) error {
	if c.empty() {
		return nil
	}
	defer func() { c.numbers = c.numbers[:0]; c.text.Reset() }()
	in := yaml.NewDecoder(&c.text)
	in.SetStrict(true) // or objects joined without "---" would merge into the last
	for {
		var document any
		if err := in.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return c.withoutValues(err)
		}
		if document == nil {
			continue
		}
		data, err := toJSON(document)
		if err == nil {
			err = read(data)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", c.numbers[0], err)
		}
	}
}

func toJSON(document any) ([]byte, error) {
	room := input.MaxRecord
	if document = withTextKeys(document, &room); room < 0 {
		return nil, input.ErrTooLarge
	}
	data, err := json.Marshal(document, object.JSON)
	if err != nil {
		return nil, errors.New("it has a value that JSON cannot express")
	}
	return data, nil
}

// withTextKeys also takes the text's size from room, since aliases can make a small file stand for gigabytes.
func withTextKeys(node any, room *int) any {
	switch node := node.(type) {
	case map[any]any:
		members := make(map[string]any, len(node))
		for key, value := range node {
			name, isText := key.(string)
			if !isText {
				name = fmt.Sprint(key)
			}
			*room -= len(name)
			members[name] = withTextKeys(value, room)
		}
		return members
	case []any:
		for i := range node {
			node[i] = withTextKeys(node[i], room)
		}
	case string:
		*room -= len(node)
	}
	return node
}

// The parser's other errors quote the text, which can be a secret that lacks its quotes.
var (
	repeatedKey = regexp.MustCompile(`^yaml: unmarshal errors:\s+line (\d+): (key "[\w./-]{1,80}") already set`)
	syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?((?:did not|could not|found|mapping|block|control|exceeded|document|invalid \w+ UTF-8) .*)`)
	lostAnchor  = regexp.MustCompile(`^yaml: unknown anchor`)
)

func (c *chunk) withoutValues(err error) error {
	line, problem := "", "it has a key or value that JSON cannot express"
	if m := repeatedKey.FindStringSubmatch(err.Error()); m != nil {
		line, problem = m[1], m[2]+` is repeated; separate documents with "---"`
	} else if m := syntaxError.FindStringSubmatch(err.Error()); m != nil {
		line, problem = m[1], "not valid YAML: "+m[2]
	} else if lostAnchor.MatchString(err.Error()) {
		problem = `an alias has no anchor in the same object; quote a value that starts with "*", or expand the aliases`
	}
	nth, _ := strconv.Atoi(line) // with none, the chunk's first
	return fmt.Errorf("line %d: %s", c.numbers[min(max(nth, 1), len(c.numbers))-1], problem)
}
