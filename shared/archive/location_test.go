package archive_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/shared/archive"
)

// withoutAWS leaves the SDK no region, and no metadata service to ask for one.
func withoutAWS(t *testing.T) {
	t.Helper()
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "", "AWS_DEFAULT_REGION": "", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
}

func TestMistakenLocationsAreRefused(t *testing.T) {
	withoutAWS(t)
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("notes", nil, 0o600))
	for location, want := range map[string]string{
		"":                          "a store is a folder",
		"-":                         "a store is a folder",
		"file://":                   "a store is a folder",
		" " + "s3://b":              "a store is a folder",
		"s3:///prefix":              "a store is a folder",
		"s3:/b":                     "mistyped URL",
		"S3:b":                      "mistyped URL",
		"s3//b":                     "mistyped URL",
		"gs:/b":                     "mistyped URL",
		"file:/x":                   "mistyped URL",
		"~/x":                       "no shell has expanded the ~",
		"file://var/archive":        "mistyped URL",
		"$(STORE)/x":                "no shell has expanded the $",
		"notes":                     "is a file",
		"s3://b":                    "has no region",
		"S3://b":                    "has no region",
		"s3://b?region=r&endpoint=": `"endpoint" is empty`,
		"s3://b?region=r&a=b;c=d":   "cannot read the URL's parameters",
		"s3://b?regoin=r":           "regoin",
	} {
		assert.ErrorContains(t, archive.Check(t.Context(), location), want, location)
		_, err := archive.Open(t.Context(), location, false)
		assert.ErrorContains(t, err, want, location)
	}
	entries, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestCheckAcceptsLocationsAndCreatesNothing(t *testing.T) {
	withoutAWS(t)
	t.Chdir(t.TempDir())
	for _, location := range []string{"archive", "./s3:/b", "run-12:00", "s3/b", "file:///var/archive", "s3://b/p?region=r", "S3://b?region=r"} {
		assert.NoError(t, archive.Check(t.Context(), location), location)
	}
	t.Setenv("AWS_REGION", "r")
	require.NoError(t, archive.Check(t.Context(), "s3://b"))

	entries, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Empty(t, entries)
}
