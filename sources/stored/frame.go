package stored

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/epilog-k8s/epilog/shared/input"
)

var (
	errCutShort  = errors.New("the record is cut short")
	errNotObject = errors.New("expected a JSON object")
	errNoRecord  = fmt.Errorf("no record starts within the limit of %d MiB, so %w", input.MaxRecord>>20, ErrAbandoned)
	errOpenBatch = errors.New("the batch array is cut short")
)

// framer cuts text into top-level JSON objects, whether they stand one a line,
// pretty-printed, run together or in batch arrays. A JSON decoder cannot go on
// after an error, and one bad record must not cost the rest.
type framer struct {
	text input.Text
	// piece is a line, or part of a long one, and rest is what is left of it.
	piece, rest []byte
	line        int
	startsLine  bool // the piece does
	endsLine    bool
	ended       bool
	pending     error // met by wholeLine

	record  []byte
	inBatch bool
	// lost is set after a bad record, whose remains are not worth more errors. indent is where it began.
	lost   bool
	indent int
}

func newFramer(file io.Reader) *framer { return &framer{text: input.NewText(file), endsLine: true} }

// next returns a record and the line on which it starts, or io.EOF. The record is valid until the next call.
func (f *framer) next() (record []byte, line int, err error) {
	f.text.NextRecord()
	for {
		if f.rest = bytes.TrimLeft(f.rest, " \t\r\n,\x1e\uFEFF"); len(f.rest) == 0 {
			switch err := f.advance(); {
			case errors.Is(err, io.EOF) && f.inBatch && !f.lost:
				f.inBatch = false
				return nil, f.line, errOpenBatch
			case errors.Is(err, input.ErrTooLarge):
				f.ended = true
				return nil, f.line, errNoRecord
			case err != nil:
				return nil, f.line, err
			case f.lost && !f.startsRecord():
				f.rest = nil
			}
			continue
		}
		switch first := f.rest[0]; {
		case first == '{':
			line, f.indent = f.line, 0
			if f.startsLine {
				f.indent = len(f.piece) - len(bytes.TrimLeft(f.piece, " \t"))
			}
			record, err = f.object()
			f.lost = err != nil
			return record, line, err
		case first == '[' && !f.inBatch, first == ']' && f.inBatch:
			f.inBatch, f.rest = !f.inBatch, f.rest[1:]
		default:
			f.skipJunk()
			return nil, f.line, errNotObject
		}
	}
}

// wholeLine moves on to the next line, if this one is used up, and returns it if it could be one record.
func (f *framer) wholeLine() []byte {
	if f.text.NextRecord(); len(bytes.TrimSpace(f.rest)) > 0 || f.ended || !f.endsLine {
		return nil
	}
	if next, _ := f.text.Peek(2); string(next) != `{"` {
		return nil
	}
	f.pending = f.advance()
	if f.pending != nil || !f.endsLine {
		return nil
	}
	return f.piece
}

// skipJunk drops a batch's element, or else all up to the next line that starts a record.
func (f *framer) skipJunk() {
	if !f.inBatch {
		f.rest, f.lost = nil, true
		return
	}
	var s scanner
	end := 0
	for ; end < len(f.rest) && (end == 0 || s.inString || !strings.ContainsRune(",]{", rune(f.rest[end]))); end++ {
		s.scan(f.rest[end : end+1])
	}
	f.rest = f.rest[end:]
}

// startsRecord reports whether the piece opens an object no deeper than the last record began.
func (f *framer) startsRecord() bool {
	content := bytes.TrimLeft(f.piece, " \t")
	return f.startsLine && bytes.HasPrefix(content, []byte("{")) && len(f.piece)-len(content) <= f.indent
}

func (f *framer) object() ([]byte, error) {
	var s scanner
	for f.record = f.record[:0]; ; {
		end := s.scan(f.rest)
		part := f.rest[:end]
		if f.rest = f.rest[end:]; s.depth == 0 && len(f.record) == 0 {
			return part, nil
		}
		if f.record = append(f.record, part...); s.depth == 0 {
			return f.record, nil
		}
		if s.inString && f.endsLine {
			return nil, errCutShort
		}
		switch err := f.advance(); {
		case errors.Is(err, io.EOF), err == nil && f.startsRecord() && !f.continuesRecord():
			return nil, errCutShort
		case err != nil:
			return nil, err
		}
	}
}

// continuesRecord tells a nested object in unindented JSON from the next record.
func (f *framer) continuesRecord() bool {
	soFar := bytes.TrimSpace(f.record)
	expectsValue := strings.ContainsRune("[,:", rune(soFar[len(soFar)-1]))
	return expectsValue && !bytes.Contains(f.piece, []byte(`"specversion"`)) && !bytes.Contains(f.piece, []byte(`"payload"`))
}

func (f *framer) advance() error {
	if err := f.pending; err != nil {
		f.pending = nil
		return err
	}
	if f.ended {
		return io.EOF
	}
	piece, err := f.text.ReadSlice('\n')
	if f.startsLine = f.endsLine; f.startsLine && len(piece) > 0 {
		f.line++
	}
	f.piece, f.rest, f.endsLine = piece, piece, err == nil
	switch {
	case err == nil, errors.Is(err, bufio.ErrBufferFull):
		return nil
	case errors.Is(err, io.EOF) && len(piece) > 0:
		f.ended = true
		return nil
	default:
		f.rest, f.ended = nil, !errors.Is(err, input.ErrTooLarge)
		return err
	}
}

// scanner follows an object's braces across pieces.
type scanner struct {
	depth             int
	inString, escaped bool
}

// scan returns where in the text the depth falls to zero, or else its length.
func (s *scanner) scan(text []byte) int {
	for i, c := range text {
		switch {
		case !structural[c] && !s.escaped:
		case s.escaped:
			s.escaped = false
		case c == '"':
			s.inString = !s.inString
		case s.inString:
			s.escaped = c == '\\'
		case c == '{':
			s.depth++
		case c == '}':
			if s.depth--; s.depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

var structural = [256]bool{'"': true, '\\': true, '{': true, '}': true}
