package node

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
)

const kubeletPort = 10250

// LogFile returns the path of a container's log, under a node's Config.LogDir.
func LogFile(logDir, namespace, pod, container string) string {
	return filepath.Join(logDir, fmt.Sprintf("%s_%s_%s.log", namespace, pod, container))
}

// serveLogs answers "kubectl logs" with the whole log so far. The API server accepts any certificate from a kubelet.
func (n *node) serveLogs() error {
	listener, err := net.Listen("tcp", fmt.Sprintf("%s:%d", nodeIP, kubeletPort))
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, LogFile(n.LogDir, r.PathValue("namespace"), r.PathValue("pod"), r.PathValue("container")))
	})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: routes}}
	server.StartTLS()
	return nil
}
