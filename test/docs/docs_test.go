// Package docs keeps the manual's links, and the tests that it names, from going stale.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var checkout = os.DirFS("../..")

// texts returns the checkout's files with that ending, by path.
func texts(t *testing.T, ending string) map[string]string {
	t.Helper()
	found := map[string]string{}
	require.NoError(t, fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case strings.HasSuffix(name, ending):
			text, err := fs.ReadFile(checkout, name)
			found[name] = string(text)
			return err
		default:
			return nil
		}
	}))
	require.NotEmpty(t, found)
	return found
}

func TestEveryNamedTestExists(t *testing.T) {
	declared := map[string]bool{}
	for _, code := range texts(t, "_test.go") {
		for _, match := range regexp.MustCompile(`(?m)^func (\w+)\(`).FindAllStringSubmatch(code, -1) {
			declared[match[1]] = true
		}
	}
	for page, text := range texts(t, ".md") {
		for _, match := range regexp.MustCompile("`((?:Test|Fuzz)\\w+)`").FindAllStringSubmatch(text, -1) {
			assert.True(t, declared[match[1]], "%s names %s", page, match[1])
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := texts(t, ".md")
	for page, text := range pages {
		for _, match := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(text, -1) {
			target, anchor := path.Join(path.Dir(page), match[1]), match[2]
			if match[1] == "" {
				target = page
			}
			_, err := fs.Stat(checkout, target)
			assert.NoError(t, err, "%s links to %s", page, target)
			if anchor != "" {
				heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(anchor, "-", "[ -]") + `$`)
				assert.True(t, heading.MatchString(pages[target]), "%s links to %s#%s", page, target, anchor)
			}
		}
	}
}
