package input

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
)

// Beyond its first freeExpansion bytes, a gzip file may expand maxExpansion times. Near-identical
// Workloads reach about 70, and a run of one character 1,000.
const (
	freeExpansion = 4 * MaxRecord
	maxExpansion  = 500
)

var errBomb = fmt.Errorf("the gzip data expands by more than the limit of %d times; unpack it first if that is meant", maxExpansion)

func unzipped(file io.Reader) io.Reader {
	packed := &counter{Reader: file}
	buffered := bufio.NewReaderSize(packed, bufferSize)
	if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" {
		return buffered
	}
	zipped, err := gzip.NewReader(buffered)
	if err != nil {
		return broken{fmt.Errorf("damaged gzip header: %w", err)}
	}
	return expansion{packed: packed, unpacked: &counter{Reader: zipped}}
}

type expansion struct{ packed, unpacked *counter }

func (e expansion) Read(into []byte) (int, error) {
	if e.unpacked.read > freeExpansion+maxExpansion*e.packed.read {
		return 0, errBomb
	}
	return e.unpacked.Read(into)
}

type counter struct {
	io.Reader
	read int64
}

func (c *counter) Read(into []byte) (int, error) {
	n, err := c.Reader.Read(into)
	c.read += int64(n)
	return n, err
}

type broken struct{ err error }

func (b broken) Read([]byte) (int, error) { return 0, b.err }
