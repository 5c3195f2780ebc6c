package object_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/object"
)

func init() { object.KeepAnnotations("kept.example.com/") }

func TestOnlyAnnotationsThatWereAskedForAreKept(t *testing.T) {
	obj, err := object.Decode(object.PodKind, []byte(`{"metadata":{"name":"p","annotations":{"kept.example.com/a":"1","example.com/b":"2","epilog.dev/c":"3"}}}`))

	require.NoError(t, err)
	assert.Equal(t, map[string]string{"kept.example.com/a": "1", "epilog.dev/c": "3"}, obj.Header().Annotations)
}
