package dump

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"sigs.k8s.io/yaml"
)

var (
	documentMark = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	itemsKey     = regexp.MustCompile(`^items:\s*(#.*)?\s*$`)
)

// chunk is some lines that are YAML by themselves: one item of a list, or the rest of a document.
type chunk struct {
	bytes.Buffer
	line int
}

// yaml cuts kubectl's one large List into its items before parsing. A YAML
// parser needs many times a document's size in memory, and a dump can be gigabytes.
func (r *reader) yaml() error {
	var (
		rest, item chunk
		inItems    bool
		itemIndent int
	)
	for number := 1; ; number++ {
		line, readErr := r.text.ReadBytes('\n')
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return fmt.Errorf("line %d: %w", number, readErr)
		}
		content := bytes.TrimLeft(line, " ")
		indent := len(line) - len(content)
		content = bytes.TrimSpace(content)
		significant := len(content) > 0 && content[0] != '#'
		startsItem := inItems && (item.Len() == 0 || indent == itemIndent) &&
			(bytes.HasPrefix(content, []byte("- ")) || string(content) == "-")

		var err error
		switch {
		case startsItem:
			err, itemIndent = r.parse(&item), indent
		case significant && indent == 0:
			err, inItems = r.parse(&item), itemsKey.Match(line)
			if err == nil && documentMark.Match(line) {
				err = r.parse(&rest)
			}
		}
		if err != nil {
			return err
		}

		into := &rest
		if startsItem || item.Len() > 0 {
			into = &item
		}
		if into.Len() == 0 {
			into.line = number
		}
		if !bytes.HasPrefix(line, []byte("...")) {
			into.Write(line)
		}
		if readErr != nil {
			if err := r.parse(&item); err != nil {
				return err
			}
			return r.parse(&rest)
		}
	}
}

func (r *reader) parse(c *chunk) error {
	if c.Len() == 0 {
		return nil
	}
	defer c.Reset()
	// Strict, because objects joined without "---" would otherwise merge into the last.
	data, err := yaml.YAMLToJSONStrict(c.Bytes())
	switch {
	case err != nil:
		err = withoutValues(err)
	case string(data) != "null":
		err = r.json(bytes.NewReader(data))
	}
	if err != nil {
		return fmt.Errorf("in the YAML that starts at line %d: %w", c.line, err)
	}
	return nil
}

var (
	repeatedKey = regexp.MustCompile(`line \d+: key ".{0,80}?" already set`)
	syntaxError = regexp.MustCompile(`^yaml: (line \d+: )?[\w :'%,<>{}\[\]-]*`)
)

// withoutValues keeps the part of a YAML error that cannot quote a secret.
func withoutValues(err error) error {
	if repeated := repeatedKey.FindString(err.Error()); repeated != "" {
		return fmt.Errorf(`its %s; separate documents with "---"`, repeated)
	}
	if syntax := syntaxError.FindString(err.Error()); syntax != "" {
		return errors.New(syntax)
	}
	return errors.New("it has a key or value that JSON cannot express")
}
