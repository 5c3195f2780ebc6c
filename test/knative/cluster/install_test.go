package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestManifestsAreSortedIntoPhases(t *testing.T) {
	objects, err := decode(`
# A file can hold nothing but a comment.
---
{kind: ValidatingWebhookConfiguration, metadata: {name: a}}
---
{kind: Deployment, metadata: {name: a}}
---
{kind: Deployment, metadata: {name: job-sink}}
---
{kind: Role, metadata: {name: a}}
---
{kind: Namespace, metadata: {name: a}}
---
{kind: HorizontalPodAutoscaler, metadata: {name: a}}`)
	require.NoError(t, err)

	var phases []phase
	for _, object := range objects {
		phases = append(phases, phaseOf(object))
	}
	assert.Equal(t, []phase{webhooks, workloads, never, configuration, definitions, never}, phases)
}

func TestSettingsAreAddedToWhatIsShipped(t *testing.T) {
	objects, err := decode(`{kind: ConfigMap, metadata: {namespace: knative-serving, name: config-autoscaler}, data: {kept: "yes", stable-window: 60s}}`)
	require.NoError(t, err)

	require.NoError(t, configure(objects[0]))

	assert.Subset(t, objects[0].Object["data"], map[string]any{"kept": "yes", "stable-window": "6s"})
}
