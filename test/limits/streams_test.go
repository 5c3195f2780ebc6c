package limits

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	mib     = 1 << 20
	forever = math.MaxInt

	podStart   = `{"apiVersion":"v1","kind":"Pod","metadata":{"namespace":"a","name":"p"`
	eventStart = `{"specversion":"1.0","id":"1","source":"s","type":"dev.knative.apiserver.resource.update","data":`
	tinyEvent  = `{"specversion":"1.0","id":"1","source":"s","type":"t"}`

	tooLarge      = "over the limit of 16 MiB"
	tooManyValues = "over the limit of 500,000 values"
	tooDeep       = "nested too deeply"
	gzipBomb      = "expands by more than the limit of 500 times"
	outOfMemory   = "over the limit of 1024 MiB of memory"
)

// refusal is input that must end a command with exit status 1.
type refusal struct {
	input  io.Reader
	says   string
	capMiB int
}

func (r refusal) check(t *testing.T, args ...string) {
	t.Parallel()
	output := start(t, r.input, args...).end(1, r.capMiB)
	assert.Contains(t, output[max(len(output)-2000, 0):], r.says)
	assert.Less(t, len(output), 32<<10, "the input is not quoted back")
}

// pieces is a stream that is made as it is read.
type pieces struct {
	piece     func(i int) string
	next, end int
	rest      string
}

func (p *pieces) Read(into []byte) (n int, err error) {
	for n < len(into) && (p.rest != "" || p.next < p.end) {
		if p.rest == "" {
			p.rest, p.next = p.piece(p.next), p.next+1
		}
		copied := copy(into[n:], p.rest)
		n, p.rest = n+copied, p.rest[copied:]
	}
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func text(s string) io.Reader { return strings.NewReader(s) }

// numbered fills the format's one verb with 0, 1, 2 and so on.
func numbered(format string, count int) io.Reader {
	return &pieces{piece: func(i int) string { return fmt.Sprintf(format, i) }, end: count}
}

func endless(start, unit string) io.Reader {
	block := strings.Repeat(unit, 1+(4<<10)/len(unit))
	return io.MultiReader(text(start), &pieces{piece: func(int) string { return block }, end: forever})
}

// bomb is an endless gzip file.
func bomb(t *testing.T, unit string) io.Reader {
	var member bytes.Buffer
	packer := gzip.NewWriter(&member)
	_, err := io.WriteString(packer, strings.Repeat(unit, 1+mib/len(unit)))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	return endless("", member.String())
}

func filler(size int) string { return strings.Repeat("x", size) }

// podOfOwners decodes to some thirty times its size.
func podOfOwners(count int) string {
	return podStart + `,"ownerReferences":[{}` + strings.Repeat(",{}", count-1) + "]}}"
}

// heavyPod is a format for a numbered pod, nearly all of which has to be kept.
func heavyPod() string {
	return strings.Replace(podOfOwners(200_000), `"name":"p"`, `"name":"p%d"`, 1)
}
