package dispatch

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// maxEchoes is more than a watch lags behind the writes.
const maxEchoes = 2048

// echoes knows the objects that this process is collecting. Collecting is a patch and a delete,
// and the event about the patch would otherwise cost a read of an object that is gone.
type echoes struct{ expected *lru.Cache }

func newEchoes() echoes { return echoes{lru.New(maxEchoes)} }

func (e echoes) expect(uid types.UID) (forget func()) {
	e.expected.Add(uid, struct{}{})
	return func() { e.expected.Remove(uid) }
}

// heard reports, once for each object, whether the event is about the patch.
func (e echoes) heard(how handler.Sighting, head *object.Head) bool {
	if how != handler.Updated || len(head.Finalizers) > 0 {
		return false
	}
	_, expected := e.expected.Get(head.UID)
	if expected {
		e.expected.Remove(head.UID)
	}
	return expected
}
