package stored

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUntilUnusable(t *testing.T) {
	for name, tc := range map[string]struct {
		records, goodEvery, size, want int
	}{
		"bad records up to the limit": {maxBadRecords, 0, 1, maxBadRecords},
		"too many bad records":        {2 * maxBadRecords, 0, 1, maxBadRecords + 1},
		"too many bad bytes":          {100, 0, maxBadBytes / 4, 5},
		"a good one starts afresh":    {3 * maxBadRecords, maxBadRecords, 100, 3 * maxBadRecords},
	} {
		t.Run(name, func(t *testing.T) {
			made := 0
			next := limitBadRecords(func() (Record, bool) {
				if made++; made > tc.records || tc.goodEvery > 0 && made%tc.goodEvery == 0 {
					return Record{}, made <= tc.records
				}
				return Record{Err: errNotObject}, true
			}, func() int64 { return int64(made) * int64(tc.size) })

			got, last := 0, Record{}
			for record, ok := next(); ok; record, ok = next() {
				got, last = got+1, record
			}
			assert.Equal(t, tc.want, got)
			assert.Equal(t, tc.want < tc.records, errors.Is(last.Err, ErrAbandoned))
		})
	}
}
