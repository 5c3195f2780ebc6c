package stored

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestInterruptiblePassesEverythingOn(t *testing.T) {
	for _, text := range []string{"", "a", strings.Repeat("abc", 50_000)} {
		got, err := io.ReadAll(&interruptible{ctx: t.Context(), in: iotest.DataErrReader(strings.NewReader(text))})
		assert.NoError(t, err)
		assert.Equal(t, text, string(got))
	}
}

func TestInterruptibleGivesUpOnARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		stdin, keyboard := io.Pipe()
		into := []byte("mine")
		_, err := (&interruptible{ctx: ctx, in: stdin}).Read(into)
		assert.ErrorIs(t, err, context.DeadlineExceeded)

		_, _ = io.WriteString(keyboard, "late")
		assert.Equal(t, "mine", string(into))
	})
}
