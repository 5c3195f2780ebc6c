package main

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/stage"
)

// A copy has numbers in place of these marks. They are as long as the numbers, so that protobuf stays valid.
const (
	serial         = "zzzzzz"
	mouldNamespace = "team-yyyy"
)

var (
	storedKinds = []string{controlplane.StoredPods, controlplane.StoredJobs, storedJobSets, controlplane.StoredWorkloads}
	uidPattern  = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

func team(i int) string { return fmt.Sprintf("team-%04d", i) }

// template is some objects that the API server has made, managedFields and all, and that can be copied in bulk.
type template struct {
	site
	objects []controlplane.Stored
	// size is that of the first object that is no JobSet, as JSON.
	size string
}

// newTemplate takes objects that have serial in their names.
func (s site) newTemplate(ctx context.Context, builders ...fixture.Builder) (m template, err error) {
	m.site = s
	if s.Stage, err = stage.New(ctx, s.Cluster.Client, mouldNamespace); err != nil {
		return m, err
	}
	if err := s.Create(ctx, builders...); err != nil {
		return m, err
	}
	sized := slices.IndexFunc(builders, func(b fixture.Builder) bool { return b.API().GetObjectKind().GroupVersionKind().Kind != jobSetKind })
	first, err := s.served(ctx, builders[sized])
	if err != nil {
		return m, err
	}
	m.size = kilobytes(first)
	for _, kind := range storedKinds {
		objects, err := s.TakeStored(ctx, kind+mouldNamespace+"/")
		if err != nil {
			return m, err
		}
		m.objects = append(m.objects, objects...)
	}
	return m, nil
}

// withoutManagedFields is for a template of one Workload, which is stored as JSON.
func (m template) withoutManagedFields() (template, error) {
	var workload unstructured.Unstructured
	if err := workload.UnmarshalJSON(m.objects[0].Value); err != nil {
		return m, err
	}
	workload.SetManagedFields(nil)
	value, err := workload.MarshalJSON()
	return template{m.site, []controlplane.Stored{{Key: m.objects[0].Key, Value: value}}, kilobytes(value)}, err
}

// clone makes the copies numbered from up to, dealt out over some namespaces, and lets the API server take them in.
func (m template) clone(ctx context.Context, from, to, namespaces int) error {
	for i := range namespaces {
		namespace := &corev1.Namespace{}
		namespace.Name = team(i)
		if err := m.Cluster.Client.Create(ctx, namespace); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	err := m.PutStored(ctx, func(put func(controlplane.Stored) bool) {
		for _, obj := range m.objects {
			uids := uidPattern.FindAllIndex(obj.Value, -1)
			for i := from; i < to; i++ {
				number := fmt.Appendf(nil, "%06d", i)
				fill := func(text []byte) []byte {
					text = bytes.ReplaceAll(text, []byte(mouldNamespace), []byte(team(i%namespaces)))
					return bytes.ReplaceAll(text, []byte(serial), number)
				}
				value := fill(obj.Value)
				for _, at := range uids {
					copy(value[at[1]-len(number):], number)
				}
				if !put(controlplane.Stored{Key: fill(obj.Key), Value: value}) {
					return
				}
			}
		}
	})
	if err != nil {
		return err
	}
	return m.rest(ctx)
}

// empty removes all pods, Jobs, JobSets and Workloads.
func (s site) empty(ctx context.Context) error {
	for _, kind := range storedKinds {
		if _, err := s.TakeStored(ctx, kind); err != nil {
			return err
		}
	}
	return awaitIdle(ctx, s.APIServerPID())
}
