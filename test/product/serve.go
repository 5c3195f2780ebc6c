package product

import (
	"io"
	"net/http"
	"regexp"
	"testing"

	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/event"
)

var listening = regexp.MustCompile(`address(?:=|":")([^\s"]+)`)

// Server is a running "epilog serve" or function.
type Server struct {
	*Process
	Endpoint
}

// Endpoint is something that receives events.
type Endpoint struct {
	tb testing.TB
	// Address is the host and port that it listens on.
	Address string
	// Token, if set, is sent as a bearer token.
	Token string
}

// Answer is what the sender of an event gets back.
type Answer struct {
	Status           int
	RetryAfter, Body string
	// Reply is the event that came back, if one did.
	Reply *event.Event
}

// Accepted is the answer to an event that needs no retry.
var Accepted = Answer{Status: http.StatusOK}

// Serve starts "epilog serve" on a free loopback port, and returns once it listens.
func Serve(t testing.TB, args ...string) *Server {
	t.Helper()
	return Start(t, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...).server()
}

// Function is Serve for a handler's own program, with variables given as NAME=value.
func Function(t testing.TB, name string, env []string, args ...string) *Server {
	t.Helper()
	return start(t, name, env, append([]string{"--listen", "127.0.0.1:0"}, args...)).server()
}

func (p *Process) server() *Server {
	p.t.Helper()
	logs := func() string { return p.Stderr() + p.Stdout() } // Knative's logger may write to either.
	p.Await("it listens", func() bool { return listening.MatchString(logs()) })
	return &Server{Process: p, Endpoint: Endpoint{tb: p.t, Address: listening.FindStringSubmatch(logs())[1]}}
}

// Post is Send for an event that must get an answer.
func (s *Endpoint) Post(e event.Event) Answer {
	s.tb.Helper()
	answer, err := s.Send(e)
	require.NoError(s.tb, err)
	return answer
}

// Send delivers an event in binary mode, as a Broker does. Any goroutine may call it.
func (s *Endpoint) Send(e event.Event) (Answer, error) {
	request, err := cehttp.NewHTTPRequestFromEvent(s.tb.Context(), "http://"+s.Address, e)
	if err != nil {
		return Answer{}, err
	}
	if s.Token != "" {
		request.Header.Set("Authorization", "Bearer "+s.Token)
	}
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	answer := Answer{Status: response.StatusCode, RetryAfter: response.Header.Get("Retry-After"), Body: string(body)}
	if err != nil || response.Header.Get("Ce-Id") == "" {
		return answer, err
	}
	reply, err := event.FromBinary("ce-", response.Header, body)
	answer.Reply = &reply
	return answer, err
}
