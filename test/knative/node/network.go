package node

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
)

// cluster.sh gives the bridge its address, and makes every address in ServiceRange a local one.
const (
	// ServiceRange holds the cluster IPs. Its first few are never allocated.
	ServiceRange = "10.96.0.0/16"
	// APIServerIP is the address of the Service "kubernetes".
	APIServerIP = "10.96.0.1"
	// Registry is where images are pulled from. Clients speak plain HTTP to a private address.
	Registry = "10.96.0.2:5000"
	// GatewayIP takes requests for every Knative Service, by their Host.
	GatewayIP = "10.96.0.3"

	dnsIP  = "10.96.0.10"
	nodeIP = "10.244.0.1"
	bridge = "br0"
)

// A sandbox is the network namespace that a pod's containers share.
type sandbox struct{ name, ip string }

// sandboxNumber never repeats an address, so no stale endpoint can lead to the wrong pod.
func sandboxNumber(number uint32) sandbox {
	host := number + 1 // The bridge has the first address.
	return sandbox{
		name: fmt.Sprint("pod", number),
		ip:   netip.AddrFrom4([4]byte{10, 244, byte(host >> 8), byte(host)}).String(),
	}
}

// enter returns the start of a command line that runs in the sandbox.
func (s sandbox) enter() []string { return []string{"nsenter", "--net=/run/netns/" + s.name} }

func (s sandbox) create() error {
	err := ip(nil,
		"netns add "+s.name,
		"link add "+s.name+" type veth peer name eth0 netns "+s.name,
		"link set "+s.name+" master "+bridge+" up")
	if err != nil {
		return err
	}
	return ip(s.enter(),
		"link set lo up",
		"address add "+s.ip+"/16 dev eth0",
		"link set eth0 up",
		"route add "+ServiceRange+" via "+nodeIP)
}

func (s sandbox) remove() error { return ip(nil, "netns delete "+s.name) }

func ip(prefix []string, commands ...string) error {
	cmd := command(append(prefix, "ip", "-batch", "-"))
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, output)
	}
	return nil
}

func command(line []string) *exec.Cmd { return exec.Command(line[0], line[1:]...) }
