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

	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/sources/internal/input"
)

// chunk is some lines that are YAML by themselves: one item of a list, or the rest of a document.
type chunk struct {
	text bytes.Buffer
	// numbers has each line's number in the file.
	numbers []int
	values  int
}

func (c *chunk) empty() bool { return len(c.numbers) == 0 }

// add checks the limits at once, because the parser takes hundreds of bytes for each value.
func (c *chunk) add(number int, line []byte) error {
	c.values += valuesIn(line)
	c.numbers = append(c.numbers, number)
	if err := (&extent{bytes: c.text.Len() + len(line), values: c.values}).check(); err != nil {
		return fmt.Errorf("line %d: %w", c.numbers[0], err)
	}
	c.text.Write(line)
	return nil
}

// valuesIn errs high, as input.Values does. Each line counts, and so do YAML's other line breaks.
func valuesIn(line []byte) int {
	line = bytes.TrimSuffix(line, []byte("\r\n"))
	values := input.Values(line)
	for _, mark := range []string{"- ", "? ", "\r", "\u0085", "\u2028", "\u2029"} {
		values += bytes.Count(line, []byte(mark))
	}
	return max(values, 1)
}

// drain empties the chunk, and hands over what it held as JSON. It reads to the
// end because yaml.Unmarshal ignores whatever follows the first document.
func (c *chunk) drain(read func(data []byte) error) error {
	if c.empty() {
		return nil
	}
	defer func() { c.numbers, c.values = c.numbers[:0], 0; c.text.Reset() }()
	if err := checkAliases(c.text.Bytes()); errors.Is(err, errAliases) {
		return fmt.Errorf("line %d: %w", c.numbers[0], err)
	} else if err != nil {
		return c.withoutValues(err)
	}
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
	data, err := json.Marshal(withTextKeys(document), object.JSON)
	if err != nil {
		return nil, errors.New("it has a value that JSON cannot express")
	}
	return data, nil
}

func withTextKeys(node any) any {
	switch node := node.(type) {
	case map[any]any:
		members := make(map[string]any, len(node))
		for key, value := range node {
			name, isText := key.(string)
			if !isText {
				name = fmt.Sprint(key)
			}
			members[name] = withTextKeys(value)
		}
		return members
	case []any:
		for i := range node {
			node[i] = withTextKeys(node[i])
		}
	}
	return node
}

// The parser's other errors quote the text, which can be a secret that lacks its quotes.
var (
	repeatedKey = regexp.MustCompile(`^yaml: unmarshal errors:\s+line (\d+): (key "[\w./-]{1,80}") already set`)
	syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?((?:did not|could not|found|mapping|block|control|exceeded|invalid \w+ UTF-8) .*)`)
	lostAnchor  = regexp.MustCompile(`^yaml: unknown anchor`)
	manyAliases = regexp.MustCompile(`^yaml: document contains excessive aliasing`)
)

func (c *chunk) withoutValues(err error) error {
	line, problem := "", "it has a key or value that JSON cannot express"
	if m := repeatedKey.FindStringSubmatch(err.Error()); m != nil {
		line, problem = m[1], m[2]+` is repeated; separate documents with "---"`
	} else if m := syntaxError.FindStringSubmatch(err.Error()); m != nil {
		line, problem = m[1], "not valid YAML: "+m[2]
	} else if lostAnchor.MatchString(err.Error()) {
		problem = `an alias has no anchor in the same object; quote a value that starts with "*", or expand the aliases`
	} else if manyAliases.MatchString(err.Error()) {
		problem = "its aliases multiply its values beyond the limit of about 100 times"
	}
	nth, _ := strconv.Atoi(line) // with none, the chunk's first
	return fmt.Errorf("line %d: %s", c.numbers[min(max(nth, 1), len(c.numbers))-1], problem)
}
