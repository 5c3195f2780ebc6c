package controlplane

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const loopback = "127.0.0.1"

// Ports are drawn from below the kernel's ephemeral range. There, no outgoing
// connection can take one before its server binds it, or while it restarts.
const (
	firstPort = 10000
	portCount = 22000
)

// issuedPorts keeps a port that is closed for now from being issued twice.
var issuedPorts sync.Map

// freePort returns a loopback port on which nothing listens.
func freePort() (port int, err error) {
	for range 100 {
		port = firstPort + rand.IntN(portCount) //nolint:gosec // Ports need not be unpredictable.
		if _, issued := issuedPorts.LoadOrStore(port, true); issued {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", address(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

func address(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}

// ClosedURL returns the URL of a loopback port on which nothing listens.
func ClosedURL() (string, error) {
	port, err := freePort()
	return "https://" + address(port), err
}
