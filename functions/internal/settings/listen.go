package settings

import (
	"context"
	"fmt"
	"net"
	"os"
)

// Listen opens the address, by default the port that the platform chose or else one on loopback.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	if port := os.Getenv("PORT"); address == "" && port != "" {
		address = ":" + port
	} else if address == "" {
		address = "127.0.0.1:8080"
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another HOST:PORT with --listen", err)
	}
	return listener, nil
}
