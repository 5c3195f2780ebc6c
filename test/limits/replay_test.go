package limits

import (
	"encoding/base64"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReplayRefuses(t *testing.T) {
	t.Parallel()
	const onlyBad = "bad records in a row are over the limit of 100,000 or 64 MiB"
	encoded := strings.Replace(eventStart, `"data"`, `"data_base64"`, 1) + `"` + base64.StdEncoding.EncodeToString([]byte(podOfOwners(mib))) + `"}`
	for name, bad := range map[string]refusal{
		"an endless line":            {endless(eventStart+`"`, "x"), tooLarge, 160},
		"endless text":               {endless("", "y\n"), "no record starts within the limit of 16 MiB", 64},
		"endless bad records":        {endless("", "{}\n"), onlyBad, 64},
		"an endless batch of zeros":  {endless("[", "0,"), onlyBad, 64},
		"endless brackets":           {endless("", "["), onlyBad, 64},
		"deep data":                  {text(eventStart + strings.Repeat("[", 100_000) + "}"), tooDeep, 64},
		"tiny values":                {text(eventStart + podOfOwners(5_000_000) + "}"), tooManyValues, 160},
		"tiny values in base64":      {text(encoded), tooManyValues, 96},
		"a gzip bomb of spaces":      {bomb(t, " "), "limit of 16 MiB", 64},
		"a gzip bomb of many events": {bomb(t, strings.Replace(tinyEvent, "}", `,"data":"`+filler(mib)+"\"}\n", 1)), gzipBomb, 96},
		"endless pods":               {numbered(eventStart+heavyPod()+"}\n", forever), outOfMemory, 1600},
	} {
		t.Run(name, func(t *testing.T) { bad.check(t, "replay", "-") })
	}
	t.Run("tiny kcat headers", func(t *testing.T) {
		refusal{text(`{"headers":[` + strings.Repeat(`"",`, 5_000_000) + `""]}`), tooManyValues, 160}.check(t, "replay", "--format", "kcat", "-")
	})
	t.Run("a huge file in a store", func(t *testing.T) {
		store := t.TempDir()
		file := filepath.Join(store, "v1/2026-06-01/00/000000.000000000-000000.000000000-A.jsonl")
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
		require.NoError(t, os.WriteFile(file, nil, 0o600))
		require.NoError(t, os.Truncate(file, 1024*mib))
		refusal{nil, "limit of 16 MiB", 64}.check(t, "replay", store)
	})
}

func TestReplayStreamsAHugeBatch(t *testing.T) {
	t.Parallel()
	batch := io.MultiReader(text("["), numbered(strings.Replace(tinyEvent, `"1"`, `"%d"`, 1)+",", 400_000), text(tinyEvent+"]"))
	assert.Contains(t, start(t, batch, "replay", "-").end(0, 96), "Replayed 400001 events")
}

func TestReplayOpensFilesOfOneTimeInTurn(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	for i := range 2000 {
		require.NoError(t, os.WriteFile(filepath.Join(folder, strconv.Itoa(i)), []byte(tinyEvent), 0o600))
	}
	assert.Contains(t, start(t, nil, "replay", folder).end(0, 160), "Replayed 2000 events")
}
