//go:build knative

package knative

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// bridgeIP is where the test and the API server listen. Its subnet lies in the cluster's
// Service range, so a pod's address can be its Service's too, and no proxy is needed.
const bridgeIP = "10.0.0.1"

// network gives each pod a network namespace, because Knative's programs insist on the same ports.
type network struct {
	hosts int
}

// host is a network namespace on the bridge.
type host struct {
	ip, namespaceFile string
}

func newNetwork(t *testing.T) *network {
	require.NoError(t, syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""), "make a private place for ip's namespace files")
	ip(t, "link set lo up")
	ip(t, "link add pods type bridge")
	ip(t, "address add %s/24 dev pods", bridgeIP)
	ip(t, "link set pods up")
	return &network{}
}

func (n *network) addHost(t *testing.T) host {
	n.hosts++
	name := fmt.Sprint("pod", n.hosts)
	h := host{ip: fmt.Sprint("10.0.0.", 10+n.hosts), namespaceFile: "/run/netns/" + name}
	ip(t, "netns add %s", name)
	ip(t, "link add %s type veth peer name eth0 netns %[1]s", name)
	ip(t, "link set %s master pods up", name)
	output(t, h.enter("ip", "link", "set", "lo", "up")...)
	output(t, h.enter("ip", "address", "add", h.ip+"/24", "dev", "eth0")...)
	output(t, h.enter("ip", "link", "set", "eth0", "up")...)
	return h
}

// enter returns the command line that runs another on the host.
func (h host) enter(command ...string) []string {
	return append([]string{"nsenter", "--net=" + h.namespaceFile}, command...)
}

// resolve stands in for DNS, with a hosts file that only this mount namespace sees.
func resolve(t *testing.T, hosts map[string]host) {
	lines := "127.0.0.1 localhost\n"
	for name, h := range hosts {
		lines += h.ip + " " + name + "\n"
	}
	file := filepath.Join(t.TempDir(), "hosts")
	require.NoError(t, os.WriteFile(file, []byte(lines), 0o600))
	require.NoError(t, syscall.Mount(file, "/etc/hosts", "", syscall.MS_BIND, ""))
}

func ip(t *testing.T, format string, args ...any) {
	t.Helper()
	output(t, strings.Fields("ip "+fmt.Sprintf(format, args...))...)
}

func output(t *testing.T, command ...string) []byte {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	require.NoError(t, err, "%s: %s", cmd, &complaints)
	return printed
}
