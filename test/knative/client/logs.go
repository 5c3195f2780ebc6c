package client

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/epilog-k8s/epilog/test/knative/node"
)

// AuditFile is the API server's log of the requests that epilog's accounts make. It is in LogDir.
const AuditFile = "audit.jsonl"

// A Request is a line of the audit log.
type Request struct {
	Received time.Time `json:"requestReceivedTimestamp"`
	Answered time.Time `json:"stageTimestamp"`
	Verb     string
	URI      string `json:"requestURI"`
	User     struct {
		Username string
		Extra    struct {
			Pod []string `json:"authentication.kubernetes.io/pod-name"`
		}
	}
	ObjectRef struct{ Resource, Namespace, Name string }
	Response  struct{ Code int } `json:"responseStatus"`
}

// Account returns the name of the ServiceAccount that made the request.
func (r Request) Account() string {
	return strings.TrimPrefix(r.User.Username, "system:serviceaccount:"+Namespace+":")
}

// Requests returns what epilog's accounts have asked of the API server since a time.
func Requests(since time.Time) ([]Request, error) {
	return readLines(filepath.Join(LogDir(), AuditFile), func(r Request) bool { return r.Received.After(since) })
}

// Deliveries returns the answered requests that Knative Services have been sent since a time.
func Deliveries(since time.Time) ([]node.Delivery, error) {
	return readLines(filepath.Join(LogDir(), node.DeliveriesFile), func(d node.Delivery) bool { return d.Received.After(since) })
}

// Log returns all that a function has logged, in pods past and present.
func Log(function string) (string, error) {
	files, err := filepath.Glob(node.LogFile(LogDir(), Namespace, function+"-*", function))
	if err != nil {
		return "", err
	}
	var log strings.Builder
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		log.Write(text)
	}
	return log.String(), nil
}

// readLines decodes a file of JSON Lines, but for a last line that is still being written.
func readLines[T any](path string, keep func(T) bool) (records []T, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		if !strings.HasSuffix(line, "\n") {
			break
		}
		var record T
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			return nil, err
		}
		if keep(record) {
			records = append(records, record)
		}
	}
	return records, nil
}
