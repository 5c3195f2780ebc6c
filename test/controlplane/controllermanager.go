package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrNoControllerManager means that the control plane's programs came from a
// source without kube-controller-manager, as setup-envtest is.
var ErrNoControllerManager = errors.New("no kube-controller-manager: add it to KUBEBUILDER_ASSETS, or unset that and install micromamba")

// StartControllerManager runs the Job controller and the garbage collector, and
// returns once garbage is being collected. Extra arguments, written --flag=value,
// override the defaults.
//
// The collector looks for new resources only every 30 seconds, so install CRDs first.
func (c *Cluster) StartControllerManager(ctx context.Context, extraArgs ...string) (*Process, error) {
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	controllers, extraArgs := takeControllers(extraArgs)
	args := append([]string{
		"--kubeconfig=" + c.Kubeconfig,
		"--controllers=" + strings.Join(controllers, ","),
		"--leader-elect=false",
		"--bind-address=" + loopback,
		"--secure-port=" + strconv.Itoa(port),
		"--tls-cert-file=" + c.certificate.certFile,
		"--tls-private-key-file=" + c.certificate.keyFile,
	}, extraArgs...)

	ready := c.answers("https://" + address(port) + "/healthz")
	if includesGarbageCollector(controllers) {
		if ready, err = c.plantGarbage(ctx); err != nil {
			return nil, err
		}
	}
	process, err := c.run(ctx, "kube-controller-manager", args, ready)
	if errors.Is(err, os.ErrNotExist) {
		return nil, ErrNoControllerManager
	}
	return process, err
}

// takeControllers separates --controllers from the other arguments, because
// repeating that flag would add to its value instead of replacing it.
func takeControllers(args []string) (controllers, others []string) {
	controllers = []string{"job", "garbagecollector"}
	for _, arg := range args {
		if list, ok := strings.CutPrefix(arg, "--controllers="); ok {
			controllers = strings.Split(list, ",")
		} else {
			others = append(others, arg)
		}
	}
	return controllers, others
}

func includesGarbageCollector(controllers []string) bool {
	for _, name := range controllers {
		switch name {
		case "garbagecollector", "garbage-collector-controller":
			return true
		case "-garbagecollector", "-garbage-collector-controller":
			return false
		}
	}
	return slices.Contains(controllers, "*")
}

// plantGarbage creates an object whose owner does not exist. The check passes
// once it is gone.
func (c *Cluster) plantGarbage(ctx context.Context) (collected check, err error) {
	garbage := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace:       metav1.NamespaceDefault,
		GenerateName:    "garbage-",
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "absent", UID: uuid.NewUUID()}},
	}}
	if err := c.Client.Create(ctx, garbage); err != nil {
		return nil, fmt.Errorf("create garbage to collect: %w", err)
	}
	return func(ctx context.Context) error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(garbage), garbage); err != nil {
			return client.IgnoreNotFound(err)
		}
		return errors.New("garbage is not being collected")
	}, nil
}
