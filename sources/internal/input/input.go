// Package input opens the files that users save, as text, and holds the limits on what they may cost.
package input

import (
	"bufio"
	"bytes"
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
	b := &budget{counter: counter{Reader: transform.NewReader(unzipped(file), unicode.BOMOverride(transform.Nop))}}
	return Text{Reader: bufio.NewReaderSize(b, bufferSize), budget: b}
}

// NextRecord starts the size limit afresh. Call it between records.
func (t Text) NextRecord() { t.budget.recordStart = t.budget.read }

// Offset returns how much text has been read, including what is buffered.
func (t Text) Offset() int64 { return t.budget.read }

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
	counter
	recordStart, nextCheck int64
}

func (b *budget) Read(into []byte) (int, error) {
	if b.read-b.recordStart > MaxRecord+bufferSize {
		return 0, ErrTooLarge
	}
	if b.read >= b.nextCheck {
		if err := checkMemory(maxMemory); err != nil {
			return 0, err
		}
		b.nextCheck = b.read + bufferSize
	}
	return b.counter.Read(into[:min(len(into), bufferSize)])
}
