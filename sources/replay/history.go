package replay

import (
	"cmp"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/epilog-k8s/epilog/shared/object"
)

// maxGraves bounds how many deleted objects are remembered one by one.
const maxGraves = 10_000

// history is the latest recorded state of each name, which keeps duplicates and late events from rolling it back.
type history struct {
	latest map[object.Ref]version
	graves []object.Ref // oldest first
	// forgotten stands in for all graves that were dropped: nothing from before it is news.
	forgotten version
}

type version struct {
	uid      types.UID
	revision uint64 // 0 if the resourceVersion is not a number
	created  int64
	at       int64
	deleted  bool
	// uncertain marks a delete event for an object that may only have left its source's selector.
	uncertain bool
}

func newHistory() history { return history{latest: map[object.Ref]version{}} }

// advance records a state if it is new. A namesake is another object than the one last seen under that name.
func (h *history) advance(head *object.Head, deleted bool, at time.Time) (isNew, namesake bool) {
	revision, _ := strconv.ParseUint(head.ResourceVersion, 10, 64)
	next := version{
		uid: head.UID, revision: revision, created: head.Created.Unix(), at: at.UnixMicro(), deleted: deleted,
		uncertain: deleted && head.GroupKind() == object.PodKind && !head.Deleting(),
	}
	last, known := h.latest[head.Ref()]
	if known && !next.follows(last) || !known && next.revision <= h.forgotten.revision && next.at <= h.forgotten.at && len(h.graves) == maxGraves {
		return false, false
	}
	h.latest[head.Ref()] = next
	if deleted {
		h.bury(head.Ref())
	}
	return true, known && last.uid != next.uid
}

func (v version) follows(last version) bool {
	switch {
	case v.uid != last.uid:
		return cmp.Or(cmp.Compare(v.created, last.created), cmp.Compare(v.revision, last.revision), cmp.Compare(v.at, last.at)) >= 0
	case last.deleted && (v.deleted || !last.uncertain):
		return false
	case v.revision == 0 || last.revision == 0:
		return v.at >= last.at
	default:
		return v.revision > last.revision || v.deleted && v.revision == last.revision
	}
}

func (h *history) bury(ref object.Ref) {
	if h.graves = append(h.graves, ref); len(h.graves) <= maxGraves {
		return
	}
	if oldest := h.latest[h.graves[0]]; oldest.deleted {
		delete(h.latest, h.graves[0])
		h.forgotten.revision, h.forgotten.at = max(h.forgotten.revision, oldest.revision), max(h.forgotten.at, oldest.at)
	}
	h.graves = h.graves[1:]
}

// provesGone is asked about an object that the world lacks. If it is alive in the recording, epilog ended it.
func (h *history) provesGone(ref object.Ref) bool {
	last, known := h.latest[ref]
	return known && !last.uncertain
}

func (h *history) alive() int { return max(len(h.latest)-len(h.graves), 0) }
