package limits

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/test/product"
)

const (
	structured = "POST / HTTP/1.1\r\nHost: epilog\r\nContent-Type: application/cloudevents+json\r\n"
	batched    = "POST / HTTP/1.1\r\nHost: epilog\r\nContent-Type: application/cloudevents-batch+json\r\n"
	accepted   = "200 "
	hungUp     = "no answer"
)

var listening = regexp.MustCompile(`address(?:=|":")([^\s"]+)[\s"]`)

type server struct {
	*process
	address string
}

func serve(t *testing.T) server {
	t.Helper()
	p := start(t, nil, "serve", "-A", "--listen", "127.0.0.1:0", "--kubeconfig", product.NewAPIServer(t, nil).Kubeconfig)
	require.Eventually(t, func() bool { return listening.MatchString(p.output()) }, product.Patience, product.Poll)
	return server{p, listening.FindStringSubmatch(p.output())[1]}
}

// stop checks that the server still works, and what it has cost.
func (s server) stop(capMiB int) {
	s.t.Helper()
	assert.Equal(s.t, accepted, s.send(sized(structured, tinyEvent))())
	require.NoError(s.t, s.cmd.Process.Signal(syscall.SIGTERM))
	s.end(0, capMiB)
}

// send starts a raw request. Its answer is the status and the body.
func (s server) send(request io.Reader) (answer func() string) {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.address)
	require.NoError(s.t, err)
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(product.Patience)))
	go func() { _, _ = io.Copy(conn, request) }() // The server may answer before it has read everything.
	answer = sync.OnceValue(func() string {
		defer conn.Close()
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			return hungUp
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body) // What did arrive is judged.
		return fmt.Sprint(response.StatusCode, " ", string(body))
	})
	go answer()
	return answer
}

func sized(headers, body string) io.Reader {
	return io.MultiReader(text(fmt.Sprintf("%sContent-Length: %d\r\n\r\n", headers, len(body))), text(body))
}

func batchOf(member string, count int) string {
	return "[" + strings.Repeat(member+",", count-1) + member + "]"
}

// The senders start before t.Parallel, so that the server's time-outs run while the other tests do.
func TestServeCutsOffSlowSenders(t *testing.T) {
	s := serve(t)
	var headers, bodies []func() string
	for range 100 {
		headers = append(headers, s.send(text(structured+"Ce-Padding: "+filler(60<<10)+"\r\n")))
		bodies = append(bodies, s.send(text(structured+"Content-Length: 8000000\r\n\r\n{")))
	}
	assert.Equal(t, accepted, s.send(sized(batched, batchOf(tinyEvent, 20_000)))(), "they hold no room that a large body needs")

	t.Parallel()
	for i := range headers {
		assert.Equal(t, hungUp, headers[i]())
		assert.Equal(t, "503 the body did not arrive within the limit of 30 s\n", bodies[i]())
	}
	s.stop(128)
}

func TestServeRefuses(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		request io.Reader
		answer  string
	}{
		"endless headers":        {endless(structured, "A: b\r\n"), "^431 "},
		"a huge announced body":  {endless(structured+"Content-Length: 1000000000000\r\n\r\n", " "), "^413 .*limit of 8 MiB"},
		"an endless body":        {endless(structured+"Transfer-Encoding: chunked\r\n\r\n", "400\r\n"+filler(0x400)+"\r\n"), "^413 .*limit of 8 MiB"},
		"a gzip bomb":            {io.MultiReader(text(structured+"Content-Encoding: gzip\r\nContent-Length: 8000000\r\n\r\n"), bomb(t, " ")), `^415 .*Content-Encoding "gzip"`},
		"deep data":              {sized(structured, eventStart+strings.Repeat("[", mib)), "^400 .*" + tooDeep},
		"tiny values":            {sized(structured, eventStart+podOfOwners(2_500_000)+"}"), "^413 .*" + tooManyValues},
		"a batch of tiny events": {sized(batched, batchOf(tinyEvent, 150_000)), "^413 .*limit of 25,000 events"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serve(t)
			assert.Regexp(t, tc.answer, s.send(tc.request)())
			s.stop(96)
		})
	}
}

func TestServeTakesManyLargeBodiesAtOnce(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		headers, body string
		senders       int
	}{
		"of one value":      {structured, eventStart + podStart + `},"pad":"` + filler(8*mib-1000) + `"}}`, 120},
		"of tiny values":    {structured, eventStart + podOfOwners(240_000) + "}", 24},
		"of tiny events":    {batched, batchOf(tinyEvent, 25_000), 24},
		"just under 32 KiB": {structured, eventStart + podOfOwners(10_000) + "}", 120},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serve(t)
			var answers []func() string
			for range tc.senders {
				answers = append(answers, s.send(sized(tc.headers, tc.body)))
			}
			for _, answer := range answers {
				assert.Regexp(t, "^200 $|^429 .*limit of 32 MiB", answer())
			}
			assert.Equal(t, accepted, s.send(sized(tc.headers, tc.body))(), "one that comes again is taken")
			s.stop(320)
		})
	}
}
