package archive_test

import (
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/shared/archive"
	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
)

func open(t *testing.T, whole bool) (*archive.Store, string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "events")
	s, err := archive.Open(t.Context(), dir, whole)
	require.NoError(t, err)
	return s, dir
}

// files returns the content of each file in the window.
func files(t *testing.T, dir string, window archive.Window) (contents []string) {
	t.Helper()
	for segment, err := range archive.Segments(os.DirFS(dir), window) {
		require.NoError(t, err)
		content, err := os.ReadFile(filepath.Join(dir, segment.Path))
		require.NoError(t, err)
		contents = append(contents, string(content))
	}
	return contents
}

func about(b fixture.Builder) event.Event {
	head := fixture.Object(b).Header()
	return event.ForObject("test", handler.Updated, head.APIVersion, head.Ref(), fixture.JSON(b), fixture.Now)
}

func TestSecretsAreStoredOnlyOnRequest(t *testing.T) {
	pod := fixture.Pod("p").Failed().Annotate("example.com/note", fixture.Secret).Annotate("kueue.x-k8s.io/unknown", fixture.Secret)
	container := &pod.Pod.Spec.Containers[0]
	container.Command, container.Args = []string{fixture.Secret}, []string{fixture.Secret}
	container.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{HTTPHeaders: []corev1.HTTPHeader{{Value: fixture.Secret}}}}}
	pod.Pod.Spec.InitContainers, pod.Pod.Status.Message = pod.Pod.Spec.Containers, fixture.Secret
	pod.Pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: fixture.Secret}}}}
	raw := func(eventType, data string) event.Event {
		e := event.New(eventType, "test", fixture.Now)
		e.DataEncoded = fmt.Appendf(nil, data, fixture.Secret)
		return e
	}
	const update = "dev.knative.apiserver.resource.update"

	for name, e := range map[string]event.Event{
		"a pod":           about(pod),
		"a Workload":      about(fixture.Workload("w")),
		"a Job":           about(fixture.Job("j")),
		"a Secret":        raw(update, `{"kind":"Secret","data":{"k":%q}}`),
		"another shape":   raw(update, `{"spec":%q}`),
		"broken JSON":     raw(update, `{"kind":%q,`),
		"an unknown type": raw("com.example", `{"name":%q}`),
	} {
		t.Run(name, func(t *testing.T) {
			for _, whole := range []bool{false, true} {
				s, dir := open(t, whole)
				require.NoError(t, s.Append(t.Context(), e))
				stored, err := event.FromJSON([]byte(files(t, dir, archive.Window{})[0]))
				require.NoError(t, err)
				assert.Equal(t, whole, strings.Contains(string(stored.Data()), fixture.Secret))
			}
		})
	}
}

func TestHandlersSeeTheSameInAStoredObject(t *testing.T) {
	recording, err := os.ReadFile("../../examples/resource-mode.jsonl")
	require.NoError(t, err)
	for line := range strings.Lines(string(recording)) {
		s, dir := open(t, false)
		original, err := event.FromJSON([]byte(line))
		require.NoError(t, err)
		require.NoError(t, s.Append(t.Context(), original))
		stored, err := event.FromJSON([]byte(files(t, dir, archive.Window{})[0]))
		require.NoError(t, err)

		before, _, _ := event.ParseHint(&original)
		after, _, _ := event.ParseHint(&stored)
		want, err := before.Payload()
		require.NoError(t, err)
		got, err := after.Payload()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestAWindowReadsOnlyItsFiles(t *testing.T) {
	s, dir := open(t, false)
	for _, hours := range []int{-48, -1, 0, 1, 48} {
		require.NoError(t, s.Append(t.Context(), event.New(fmt.Sprint("hour", hours), "test", fixture.Now.Add(time.Duration(hours)*time.Hour))))
	}
	for _, tc := range []struct {
		window archive.Window
		want   int
	}{
		{archive.Window{}, 5},
		{archive.Window{Since: fixture.Now, Until: fixture.Now}, 1},
		{archive.Window{Since: fixture.Now.Add(1)}, 2},
		{archive.Window{Until: fixture.Now.Add(-1)}, 2},
	} {
		assert.Len(t, files(t, dir, tc.window), tc.want, "%+v", tc.window)
	}
}

func TestFormat1(t *testing.T) {
	const whole = "v1/2026-06-01/12/120000.000000000-120001.500000000-ABC.jsonl"
	var got []string
	for segment, err := range archive.Segments(fstest.MapFS{whole: {}, whole + ".1a2b.tmp": {}, "v1/.DS_Store": {}, "v1/notes.txt": {}}, archive.Window{}) {
		got = append(got, fmt.Sprint(segment.Path, " ", err == nil))
	}
	assert.Equal(t, []string{whole + " true", "v1/notes.txt false"}, got)
}

func TestConcurrentWritersShareFilesAndLoseNothing(t *testing.T) {
	first, dir := open(t, false)
	second, err := archive.Open(t.Context(), "file://"+dir, false)
	require.NoError(t, err)
	var senders sync.WaitGroup
	for i := range 400 {
		senders.Go(func() {
			assert.NoError(t, []*archive.Store{first, second}[i%2].Append(t.Context(), event.New("t", "test", fixture.Now)))
		})
	}
	senders.Wait()

	contents := files(t, dir, archive.Window{})
	assert.Equal(t, 400, strings.Count(strings.Join(contents, ""), "\n"))
	assert.Less(t, len(contents), 400)
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		assert.Zero(t, info.Mode().Perm()&0o077, "%s is not private", path)
		return err
	}))
}

func TestAFailedWriteIsNotAcknowledged(t *testing.T) {
	s, dir := open(t, false)
	obstacle := filepath.Join(dir, "v1")
	require.NoError(t, os.WriteFile(obstacle, nil, 0o600))
	assert.Equal(t, fault.StoreFailed, fault.CauseOf(s.Append(t.Context(), about(fixture.Pod("p")))))

	recorder := archive.NewRecorder(s, slog.New(slog.DiscardHandler))
	recorder.Record(new(about(fixture.Pod("p"))))
	require.NoError(t, os.Remove(obstacle))
	recorder.Close()
	assert.Len(t, files(t, dir, archive.Window{}), 1)
}

func TestADeadLetterLosesTheAnswerThatRefusedIt(t *testing.T) {
	s, dir := open(t, false)
	e := event.New("t", "test", fixture.Now)
	e.SetExtension("knativeerrorcode", "400")
	e.SetExtension("knativeerrordata", fixture.Secret)
	require.NoError(t, s.Append(t.Context(), e))
	stored, err := event.FromJSON([]byte(files(t, dir, archive.Window{})[0]))
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"knativeerrorcode": "400", "epilogredacted": true}, stored.Extensions())
}

func TestARecorderRepeatsNothingAndReportsWhatItLoses(t *testing.T) {
	s, dir := open(t, false)
	later := fixture.Now.Add(48 * time.Hour)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "v1"), 0o700))
	obstacle := filepath.Join(dir, "v1", later.UTC().Format(time.DateOnly))
	require.NoError(t, os.WriteFile(obstacle, nil, 0o600))

	var log strings.Builder
	recorder := archive.NewRecorder(s, slog.New(slog.NewTextHandler(&log, nil)))
	recorder.Record(new(event.New("stored", "test", fixture.Now)))
	recorder.Record(new(event.New("lost", "test", later)))
	require.Eventually(t, func() bool {
		written, _ := fs.Glob(os.DirFS(dir), "v1/*/*/*.jsonl")
		return len(written) > 0
	}, time.Minute, 10*time.Millisecond)
	recorder.Close()

	require.NoError(t, os.Remove(obstacle))
	assert.Len(t, files(t, dir, archive.Window{}), 1)
	assert.Contains(t, log.String(), `"the recording has a gap" dropped=1`)
}

func TestAPrefixWithNothingUnderItIsNotAStore(t *testing.T) {
	empty := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<ListBucketResult><KeyCount>0</KeyCount></ListBucketResult>")
	}))
	defer empty.Close()
	for _, variable := range controlplane.S3Environment {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	_, err := archive.Browse(t.Context(), "s3://events/mistyped?region=test&use_path_style=true&endpoint="+empty.URL)
	assert.ErrorContains(t, err, "nothing is stored under this prefix")
}

func TestLocations(t *testing.T) {
	for location, want := range map[string]string{
		"gs://bucket":                       "a store is a folder",
		"s3://":                             "a store is a folder",
		"s3://key:" + fixture.Secret + "@b": "AWS_ACCESS_KEY_ID",
	} {
		_, err := archive.Open(t.Context(), location, false)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error()+archive.Name(location), fixture.Secret)
	}
}
