package controlplane

import (
	"context"
	"fmt"
	"os"
	"sync"
)

// Shared is one cluster for all of a package's tests, started by the first that asks. Its zero value is ready for use.
type Shared struct {
	once    sync.Once
	cluster *Cluster
	err     error
}

// Get returns the cluster, which has the default options.
func (s *Shared) Get() (*Cluster, error) {
	s.once.Do(func() { s.cluster, s.err = Start(context.Background(), Options{}) })
	return s.cluster, s.err
}

// Exit stops the cluster, if it was started, and ends the process with the tests' status. Call it from TestMain.
func (s *Shared) Exit(status int) {
	if s.cluster != nil {
		if err := s.cluster.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	os.Exit(status)
}
