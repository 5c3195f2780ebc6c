package jobrunner

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestIndexesText(t *testing.T) {
	for _, tt := range []struct{ name, text, want string }{
		{"nothing", "", ""},
		{"a pair is listed", "1-2", "1,2"},
		{"neighbours become a range", "1,2,3,5", "1-3,5"},
		{"what was scaled away is left out", "0,7-12,15", "0,7-9"},
		{"what is not an index is left out", "x,4-2,6", "6"},
	} {
		t.Run(tt.name, func(t *testing.T) { assert.Equal(t, tt.want, parseIndexes(tt.text, 10).String()) })
	}
}

func TestIndexesBehaveAsSets(t *testing.T) {
	const limit = 30
	random := rand.New(rand.NewPCG(1, 1))
	draw := func() (set indexes, model sets.Set[int]) {
		model = sets.New[int]()
		for range random.IntN(limit) {
			index := random.IntN(limit)
			set, model = set.with(index), model.Insert(index)
		}
		return set, model
	}
	for range 200 {
		set, model := draw()
		other, otherModel := draw()
		require.Equal(t, model.Len(), set.size(), set)
		require.Equal(t, model.Intersection(otherModel).Len(), set.common(other), "%s and %s", set, other)
		for index, free := limit, limit; index >= 0; index-- {
			if !model.Has(index) {
				free = index
			}
			require.Equal(t, free, set.after(index), "%s from %d", set, index)
		}
	}
}

func FuzzIndexes(f *testing.F) {
	f.Add("0,2-5,7,8", uint16(8))
	f.Add("9-1,,-3,4-,2-99999999999999999999", uint16(100))
	f.Fuzz(func(t *testing.T, text string, limit uint16) {
		set := parseIndexes(text, int(limit))
		assert.Equal(t, set, parseIndexes(set.String(), int(limit)))
		assert.LessOrEqual(t, set.size(), int(limit))
		assert.False(t, set.has(int(limit)))
	})
}
