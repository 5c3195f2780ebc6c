package node

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// An image is what the node needs of one. Those that ko builds hold a single static program.
type image struct {
	Entrypoint, Env []string
	program         string
}

func (n *node) hasProgram(name string) bool {
	return n.Programs[name] != "" || strings.HasPrefix(name, Registry+"/")
}

func (n *node) pull(name string) (image, error) {
	if program := n.Programs[name]; program != "" {
		return image{Entrypoint: []string{"/ko-app/" + path.Base(name)}, program: program}, nil
	}
	n.pulling.Lock()
	defer n.pulling.Unlock()

	dir := filepath.Join(n.Dir, "images", url.PathEscape(name))
	configFile := filepath.Join(dir, "config.json")
	if _, err := os.Stat(configFile); err != nil {
		const unpack = `mkdir -p "$1" && crane export "$0" - | tar -x --no-same-owner -C "$1" && crane config "$0" >"$2.new" && mv "$2.new" "$2"`
		if output, err := command([]string{"sh", "-c", unpack, name, dir, configFile}).CombinedOutput(); err != nil {
			return image{}, fmt.Errorf("pull %s: %w: %s", name, err, output)
		}
	}

	encoded, err := os.ReadFile(configFile)
	if err != nil {
		return image{}, err
	}
	var file struct{ Config image }
	if err := json.Unmarshal(encoded, &file); err != nil {
		return image{}, fmt.Errorf("read the configuration of %s: %w", name, err)
	}
	if len(file.Config.Entrypoint) == 0 {
		return image{}, fmt.Errorf("%s has no entry point", name)
	}
	file.Config.program = filepath.Join(dir, file.Config.Entrypoint[0])
	return file.Config, nil
}
