package node

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// DeliveriesFile has one [Delivery] a line, and is in Config.LogDir.
const DeliveriesFile = "deliveries.jsonl"

// A Delivery is one answered request to a Knative Service.
type Delivery struct {
	Received      time.Time
	Service, Path string
	// ID, Type and Name are attributes of the CloudEvent. Name is that of the object that it is about, if any.
	ID, Type, Name string
	Status         int
}

// recordDeliveries writes a delivery down before its sender has the answer.
func recordDeliveries(logDir string, next http.Handler) (http.Handler, error) {
	file, err := os.OpenFile(filepath.Join(logDir, DeliveriesFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		service, _, _ := strings.Cut(r.Host, ".")
		next.ServeHTTP(&recordingWriter{ResponseWriter: w, file: file, delivery: Delivery{
			Received: time.Now(), Service: service, Path: r.URL.Path,
			ID: r.Header.Get("Ce-Id"), Type: r.Header.Get("Ce-Type"), Name: r.Header.Get("Ce-Name"),
		}}, r)
	}), nil
}

type recordingWriter struct {
	http.ResponseWriter
	file     *os.File
	delivery Delivery
}

func (w *recordingWriter) WriteHeader(status int) {
	w.delivery.Status = status
	_ = json.NewEncoder(w.file).Encode(w.delivery) // A test that waits for the line fails without it.
	w.ResponseWriter.WriteHeader(status)
}
