package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	cloudevents "github.com/cloudevents/sdk-go/v2"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	corev1 "k8s.io/api/core/v1"
)

const (
	sdkPeer   = "sdk-go"
	floorPeer = "discard"

	anyLoopbackPort = "127.0.0.1:0"
)

// peers are the receivers that epilog is compared with. Like epilog, each gets a process of its own.
var peers = map[string]func(context.Context, net.Listener) error{
	sdkPeer:   receiveWithSDK,
	floorPeer: discardBodies,
}

func bePeer(ctx context.Context, name string) error {
	serve, known := peers[name]
	if !known {
		return fmt.Errorf("no peer is called %q", name)
	}
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return err
	}
	fmt.Printf("listening address=%s\n", listener.Addr())
	return serve(ctx, listener)
}

// receiveWithSDK is the receiver of sdk-go's documentation, with a typed decode.
func receiveWithSDK(ctx context.Context, listener net.Listener) error {
	receiver, err := cloudevents.NewClientHTTP(cehttp.WithListener(listener))
	if err != nil {
		return err
	}
	return receiver.StartReceiver(ctx, func(e cloudevents.Event) error {
		var pod corev1.Pod
		return e.DataAs(&pod)
	})
}

func discardBodies(ctx context.Context, listener net.Listener) error {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}))
}
