package stored

import (
	"errors"
	"fmt"

	"github.com/epilog-k8s/epilog/sources/internal/input"
)

// Reading goes on after a bad record. These limits end it for an endless input that holds only bad ones.
const (
	maxBadRecords = 100_000
	maxBadBytes   = 4 * input.MaxRecord
)

// ErrAbandoned is wrapped by the error in the last record of a file that was not read to its end.
var ErrAbandoned = errors.New("the rest of the file is skipped")

var errOnlyBad = fmt.Errorf("bad records in a row are over the limit of 100,000 or %d MiB, so %w", maxBadBytes>>20, ErrAbandoned)

// limitBadRecords ends a cursor after a long run of bad records. offset returns the number of bytes read so far.
func limitBadRecords(next cursor, offset func() int64) cursor {
	var (
		bad       int
		lastGood  int64
		abandoned bool
	)
	return func() (Record, bool) {
		if abandoned {
			return Record{}, false
		}
		record, ok := next()
		if record.Err == nil {
			bad, lastGood = 0, offset()
			return record, ok
		}
		bad++
		if bad > maxBadRecords || offset()-lastGood > maxBadBytes {
			record.Err, abandoned = errOnlyBad, true
		}
		return record, ok
	}
}
