package input_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/sources/internal/input"
)

func TestTextIsUTF8(t *testing.T) {
	for _, file := range []string{" é", "\xef\xbb\xbf é", "\xff\xfe \x00\xe9\x00", "\xfe\xff\x00 \x00\xe9"} {
		text, err := io.ReadAll(input.NewText(iotest.OneByteReader(strings.NewReader(file))))
		require.NoError(t, err)
		assert.Equal(t, " é", string(text), "%q", file)
	}
}

func TestFirstByte(t *testing.T) {
	for _, tc := range []struct {
		file string
		want byte
		err  error
	}{
		{"{}", '{', nil},
		{" \r\n\ta", 'a', nil},
		{"", 0, io.EOF},
		{" \n", 0, io.EOF},
		{strings.Repeat(" ", 1<<17) + "a", ' ', nil},
	} {
		text := input.NewText(strings.NewReader(tc.file))
		first, err := text.FirstByte()
		assert.Equal(t, tc.want, first)
		assert.ErrorIs(t, err, tc.err)
		rest, err := io.ReadAll(text)
		require.NoError(t, err)
		assert.Len(t, rest, len(tc.file), "nothing is consumed")
	}
}

func TestTheLimitIsPerRecord(t *testing.T) {
	text := input.NewText(bytes.NewReader(make([]byte, 4*input.MaxRecord)))
	for range 2 {
		_, err := text.Discard(input.MaxRecord)
		require.NoError(t, err)
		text.NextRecord()
	}
	_, err := io.Copy(io.Discard, text)
	assert.ErrorIs(t, err, input.ErrTooLarge)
}

func TestGzipMayExpandOnlySoFar(t *testing.T) {
	var similar strings.Builder
	for i := 0; similar.Len() < 1<<20; i++ {
		fmt.Fprintf(&similar, `{"name":"job-%d","pad":%q}`, i, strings.Repeat("x", 3000))
	}
	for name, tc := range map[string]struct {
		member  string
		members int
		refused bool
	}{
		"a short run of one character": {strings.Repeat("x", 1<<20), 60, false},
		"a long run":                   {strings.Repeat("x", 1<<20), 200, true},
		"near-identical objects":       {similar.String(), 200, false},
	} {
		t.Run(name, func(t *testing.T) {
			var member bytes.Buffer
			packer := gzip.NewWriter(&member)
			_, _ = io.WriteString(packer, tc.member)
			require.NoError(t, packer.Close())

			text := input.NewText(bytes.NewReader(bytes.Repeat(member.Bytes(), tc.members)))
			var err error
			for ; err == nil; text.NextRecord() {
				_, err = text.Discard(1 << 20)
			}
			if tc.refused {
				assert.ErrorContains(t, err, "limit of 500 times")
			} else {
				assert.ErrorIs(t, err, io.EOF)
				assert.Equal(t, int64(tc.members*len(tc.member)), text.Offset())
			}
		})
	}
}
