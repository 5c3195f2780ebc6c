package stored

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/epilog-k8s/epilog/sources/internal/input"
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
	// piece is the current line, or a part of it if it is long. rest is the part of piece that is still to be read.
	piece, rest []byte
	line        int
	// startsLine and endsLine tell whether piece holds the start and the end of its line.
	startsLine, endsLine bool
	ended                bool
	// pending is an error that wholeLine met and the next call of advance returns.
	pending error

	record  []byte
	inBatch bool
	// skipping is set after a bad record, so that its remaining lines cause no further errors.
	skipping bool
	// indent is the indentation of the last record's first line.
	indent int
}

func newFramer(file io.Reader) *framer { return &framer{text: input.NewText(file), endsLine: true} }

// next returns a record and the line on which it starts, or io.EOF. The record is valid until the next call.
func (f *framer) next() (record []byte, line int, err error) {
	f.text.NextRecord()
	for {
		f.rest = bytes.TrimLeft(f.rest, " \t\r\n,\x1e\uFEFF")
		if len(f.rest) == 0 {
			switch err := f.advance(); {
			case errors.Is(err, io.EOF) && f.inBatch && !f.skipping:
				f.inBatch = false
				return nil, f.line, errOpenBatch
			case errors.Is(err, input.ErrTooLarge):
				f.ended = true
				return nil, f.line, errNoRecord
			case err != nil:
				return nil, f.line, err
			case f.skipping && !f.startsRecord():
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
			f.skipping = err != nil
			return record, line, err
		case first == '[' && !f.inBatch, first == ']' && f.inBatch:
			f.inBatch, f.rest = !f.inBatch, f.rest[1:]
		default:
			f.skipJunk()
			return nil, f.line, errNotObject
		}
	}
}

// wholeLine moves to the next line once the current one has been read. It returns
// that line if it may hold exactly one record, and otherwise nil.
func (f *framer) wholeLine() []byte {
	f.text.NextRecord()
	if len(bytes.TrimSpace(f.rest)) > 0 || f.ended || !f.endsLine {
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

// skipJunk drops text that is not an object. In a batch that is one element, and
// elsewhere it is everything up to the next line that starts a record.
func (f *framer) skipJunk() {
	if !f.inBatch {
		f.rest, f.skipping = nil, true
		return
	}
	var s scanner
	end := 0
	for ; end < len(f.rest) && (end == 0 || s.inString || !strings.ContainsRune(",]{", rune(f.rest[end]))); end++ {
		s.scan(f.rest[end : end+1])
	}
	f.rest = f.rest[end:]
}

// startsRecord reports whether the piece opens an object and is indented no further than the last record.
func (f *framer) startsRecord() bool {
	content := bytes.TrimLeft(f.piece, " \t")
	return f.startsLine && bytes.HasPrefix(content, []byte("{")) && len(f.piece)-len(content) <= f.indent
}

// object reads up to the brace that closes the object at the start of rest.
func (f *framer) object() ([]byte, error) {
	var s scanner
	for f.record = f.record[:0]; ; {
		end := s.scan(f.rest)
		part := f.rest[:end]
		f.rest = f.rest[end:]
		if s.depth == 0 && len(f.record) == 0 {
			return part, nil
		}
		f.record = append(f.record, part...)
		if s.depth == 0 {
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

// continuesRecord reports whether an object at the start of a line is nested in the current
// record, as in JSON that is printed without indentation, rather than the next record.
func (f *framer) continuesRecord() bool {
	soFar := bytes.TrimSpace(f.record)
	expectsValue := strings.ContainsRune("[,:", rune(soFar[len(soFar)-1]))
	return expectsValue && !bytes.Contains(f.piece, []byte(`"specversion"`)) && !bytes.Contains(f.piece, []byte(`"payload"`))
}

// advance reads the next piece.
func (f *framer) advance() error {
	if err := f.pending; err != nil {
		f.pending = nil
		return err
	}
	if f.ended {
		return io.EOF
	}
	piece, err := f.text.ReadSlice('\n')
	f.startsLine = f.endsLine
	if f.startsLine && len(piece) > 0 {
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
			s.depth--
			if s.depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

var structural = [256]bool{'"': true, '\\': true, '{': true, '}': true}
