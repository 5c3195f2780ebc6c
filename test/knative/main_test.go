//go:build knative

// Package knative runs the shipped chart on a real API server and Knative Eventing, all as
// plain processes. The test stands in for the kubelet and for Knative Serving.
//
//	KNATIVE_BIN=/path/to/binaries KNATIVE_CONFIG=/path/to/eventing/config \
//		go test -tags knative -count=1 -v ./test/knative
//
// Both paths are absolute. KNATIVE_BIN holds Eventing's webhook, controller, mtchannel_broker, filter,
// ingress, channel_controller, channel_dispatcher, mtping and apiserver_receive_adapter.
//
// It needs Linux with user namespaces, iproute2 and util-linux. It runs in network and
// mount namespaces of its own, from which no traffic can leave.
package knative

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// isolatedName is the name under which the test program runs itself again.
const isolatedName = "knative.test (isolated)"

var knativeBin, knativeConfig = os.Getenv("KNATIVE_BIN"), os.Getenv("KNATIVE_CONFIG")

func TestMain(m *testing.M) {
	if os.Args[0] == isolatedName {
		os.Exit(m.Run())
	}
	if err := runIsolated(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runIsolated(ctx context.Context) error {
	if knativeBin == "" || knativeConfig == "" {
		return errors.New("set KNATIVE_BIN to a folder of Knative Eventing's binaries, and KNATIVE_CONFIG to its config folder")
	}
	_, err := controlplane.Tool(ctx, "helm")
	if err := errors.Join(err, controlplane.Prefetch(ctx)); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}

	test := exec.CommandContext(ctx, self, os.Args[1:]...)
	test.Args[0], test.Stdout, test.Stderr = isolatedName, os.Stdout, os.Stderr
	test.Env = append(slices.DeleteFunc(os.Environ(), namesProxy), "GOPROXY=off")
	test.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS, // which also keeps mounts from propagating
		UidMappings:  []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:    syscall.SIGKILL,
	}
	runtime.LockOSThread() // Pdeathsig follows the thread.
	defer runtime.UnlockOSThread()
	if err := test.Run(); err != nil {
		return fmt.Errorf("run in private namespaces: %w", err)
	}
	return nil
}

// namesProxy finds the variables that would send requests to a proxy that is out of reach.
func namesProxy(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasSuffix(strings.ToUpper(name), "_PROXY")
}
