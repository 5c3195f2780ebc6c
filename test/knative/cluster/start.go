package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/knative/client"
	"github.com/epilog-k8s/epilog/test/knative/node"
)

const controllers = "deployment,replicaset,endpoint,endpointslice,endpointslicemirroring,garbagecollector," +
	"serviceaccount,root-ca-cert-publisher,clusterrole-aggregation,namespace,job"

// auditPolicy logs the requests of epilog's accounts, so that tests can count them.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: ["system:serviceaccounts:` + client.Namespace + `"]}
`

func start(ctx context.Context) error {
	if err := os.MkdirAll(client.LogDir(), 0o755); err != nil {
		return err
	}
	plane, err := startControlPlane(ctx)
	if err != nil {
		return err
	}
	objects, err := readManifests(ctx)
	if err != nil {
		return err
	}
	if err := install(ctx, plane, objects, definitions); err != nil {
		return err
	}
	// The garbage collector is slow to find new CRDs, so it starts after them.
	authority := filepath.Join(client.Dir, "ca.crt")
	if err := os.WriteFile(authority, plane.Config.CAData, 0o600); err != nil {
		return err
	}
	_, err = plane.StartControllerManager(ctx, "--controllers="+controllers, "--root-ca-file="+authority, "--kube-api-qps=200", "--kube-api-burst=400")
	if err != nil {
		return err
	}
	if err := errors.Join(startRegistry(ctx, plane), startNode(ctx, plane)); err != nil {
		return err
	}
	if err := install(ctx, plane, objects, configuration, workloads, webhooks); err != nil {
		return err
	}
	return awaitReady(ctx)
}

func startControlPlane(ctx context.Context) (*controlplane.Cluster, error) {
	policy := filepath.Join(client.Dir, "audit-policy.yaml")
	if err := os.WriteFile(policy, []byte(auditPolicy), 0o600); err != nil {
		return nil, err
	}
	plane, err := controlplane.Start(ctx, controlplane.Options{
		Workloads: controlplane.NoKueue, Address: node.APIServerIP, Port: 443, ServiceAccountAdmission: true,
		APIServerFlags: []string{
			"--service-cluster-ip-range=" + node.ServiceRange,
			"--kubelet-preferred-address-types=InternalIP",
			"--audit-policy-file=" + policy,
			"--audit-log-path=" + filepath.Join(client.LogDir(), client.AuditFile),
		},
	})
	if err != nil {
		return nil, err
	}
	return plane, os.Link(plane.Kubeconfig, client.Kubeconfig)
}

// startRegistry serves images from memory, and gives ko an empty base image.
func startRegistry(ctx context.Context, plane *controlplane.Cluster) error {
	if _, err := plane.StartProgram("crane", "registry", "serve", "--address", node.Registry); err != nil {
		return err
	}
	push := fmt.Sprintf(`tar -c -T /dev/null >"$TMPDIR/empty.tar"
		crane append --oci-empty-base --new_layer "$TMPDIR/empty.tar" --new_tag "$KO_DEFAULTBASEIMAGE"
		crane mutate --user %s --set-platform linux/%s "$KO_DEFAULTBASEIMAGE"`, node.User, runtime.GOARCH)
	return client.Await(ctx, "the registry has a base image", func() error {
		_, err := client.Shell(ctx, push)
		return err
	})
}

func startNode(ctx context.Context, plane *controlplane.Cluster) error {
	built := filepath.Join(controlplane.Root(), ".tools", "go")
	programs := map[string]string{kueueImage: filepath.Join(built, "kueue")}
	packages, err := client.Shell(ctx, "go -C test/tools/knative list -find tool")
	if err != nil {
		return err
	}
	for pkg := range strings.FieldsSeq(packages) {
		programs[localImages+pkg] = filepath.Join(built, pkg, filepath.Base(pkg))
	}
	log, err := os.Create(filepath.Join(client.LogDir(), "node.log"))
	if err != nil {
		return err
	}
	return node.Start(ctx, node.Config{
		API: plane.Config, Programs: programs, Dir: client.Dir, LogDir: client.LogDir(), Log: slog.New(slog.NewTextHandler(log, nil)),
	})
}

// probes can all be created only when the webhooks of Kueue, Serving and Eventing answer.
const probes = `
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: probe}}
---
{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: probe}, spec: {template: {spec: {containers: [{image: probe}]}}}}
---
{apiVersion: eventing.knative.dev/v1, kind: Broker, metadata: {name: probe}}
---
{apiVersion: messaging.knative.dev/v1, kind: InMemoryChannel, metadata: {name: probe}}
`

func awaitReady(ctx context.Context) error {
	c, err := client.Connect()
	if err != nil {
		return err
	}
	if err := client.Await(ctx, "every Deployment is available", func() error { return c.RolledOut(ctx, "") }); err != nil {
		return err
	}
	return client.Await(ctx, "every webhook answers", func() error {
		_, err := client.Shell(ctx, "kubectl create --dry-run=server -f - <<'END'"+probes+"END")
		return err
	})
}
