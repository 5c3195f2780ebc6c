// Package input opens the files that users save, as text of bounded record size.
package input

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxRecord is the size limit for one object or event. Kubernetes stores at most
// 1.5 MiB, which indentation and escaping can multiply.
const MaxRecord = 16 << 20

// ErrTooLarge says that a record is over MaxRecord.
var ErrTooLarge = fmt.Errorf("one record is over the limit of %d MiB", MaxRecord>>20)

const bufferSize = 64 << 10

// Text is UTF-8, whatever byte-order mark the file began with.
type Text struct {
	*bufio.Reader
	budget *budget
}

// NewText wraps a file's bytes, which may be gzipped.
func NewText(file io.Reader) Text {
	b := &budget{Reader: transform.NewReader(unzipped(file), unicode.BOMOverride(transform.Nop))}
	return Text{Reader: bufio.NewReaderSize(b, bufferSize), budget: b}
}

func unzipped(file io.Reader) io.Reader {
	buffered := bufio.NewReaderSize(file, bufferSize)
	if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" {
		return buffered
	}
	zipped, err := gzip.NewReader(buffered)
	if err != nil {
		return broken{fmt.Errorf("damaged gzip header: %w", err)}
	}
	return zipped
}

type broken struct{ err error }

func (b broken) Read([]byte) (int, error) { return 0, b.err }

// NextRecord starts the size limit afresh. Call it between records.
func (t Text) NextRecord() { t.budget.spent = 0 }

// FirstByte returns the first byte that is not white space, without consuming anything.
// It returns io.EOF if there is none, and a space if there is none near the start.
func (t Text) FirstByte() (byte, error) {
	for n := 1; n <= bufferSize; n++ {
		start, err := t.Peek(n)
		if rest := bytes.TrimSpace(start[max(len(start)-1, 0):]); len(rest) > 0 {
			return rest[0], nil
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return 0, err
		}
	}
	return ' ', nil
}

type budget struct {
	io.Reader
	spent int
}

func (b *budget) Read(into []byte) (int, error) {
	if b.spent > MaxRecord+bufferSize {
		return 0, ErrTooLarge
	}
	n, err := b.Reader.Read(into[:min(len(into), bufferSize)])
	b.spent += n
	return n, err
}
