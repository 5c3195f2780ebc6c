package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"golang.org/x/sync/errgroup"
)

// connections bounds the load: each has one request in flight.
const connections = 16

// wire is a whole HTTP request. The sender shares cores with the receiver, so it is encoded in advance.
type wire []byte

// encode returns the event in binary mode, as ApiServerSource sends it.
func encode(ctx context.Context, e event.Event) (wire, error) {
	request, err := cehttp.NewHTTPRequestFromEvent(ctx, "http://127.0.0.1/", e)
	if err != nil {
		return nil, err
	}
	var encoded bytes.Buffer
	err = request.Write(&encoded)
	return encoded.Bytes(), err
}

// send delivers n requests, taken in turn, and returns how many went per second. Each must be accepted.
func send(ctx context.Context, address string, requests []wire, n int) (float64, error) {
	var sent atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for range connections {
		group.Go(func() error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return err
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() }) // At the latest, when Wait returns.
			answers := bufio.NewReader(conn)
			for i := int(sent.Add(1)); i <= n; i = int(sent.Add(1)) {
				if err := exchange(conn, answers, requests[i%len(requests)]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return float64(n) / time.Since(began).Seconds(), err
}

func exchange(conn net.Conn, answers *bufio.Reader, request wire) error {
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	if _, err := conn.Write(request); err != nil {
		return err
	}
	answer, err := http.ReadResponse(answers, nil)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode/100 != 2 {
		cause, _ := io.ReadAll(answer.Body)
		return fmt.Errorf("an event was answered with %s: %s", answer.Status, cause)
	}
	return nil
}
