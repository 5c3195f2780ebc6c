package input

import (
	"bytes"
	"errors"
)

// MaxValues is the limit on the values in one object or event. Three bytes of text can decode
// to a hundred, so size alone bounds memory badly. The largest Workloads have about 200,000.
const MaxValues = 500_000

// ErrTooManyValues says that a record is over MaxValues.
var ErrTooManyValues = errors.New("one record is over the limit of 500,000 values")

// Values estimates how many values JSON holds, without parsing it. It errs high, since it also counts inside strings.
func Values(text []byte) int {
	return bytes.Count(text, []byte(",")) + bytes.Count(text, []byte("[")) + bytes.Count(text, []byte("{"))
}

// CheckValues refuses JSON that is over MaxValues. It costs a small record nothing.
func CheckValues(text []byte) error {
	if len(text) > MaxValues && Values(text) > MaxValues {
		return ErrTooManyValues
	}
	return nil
}
