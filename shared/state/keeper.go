package state

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"

	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/object"
)

const (
	// A record that nobody has written for so long belongs to settings that are no longer in use.
	abandonedAfter = 7 * 24 * time.Hour
	// State is worth a short wait, and is saved even by a process that is stopping.
	timeout = 4 * time.Second
)

// Keeper reads and writes handlers' records. Where the cluster will not keep
// them it does so itself, for as long as the process lives. It is safe for concurrent use.
type Keeper struct {
	Shelf Shelf
	Scope object.Scope
	// Apply is whether changes are made. An observer has records of its own, and creates no ConfigMap.
	Apply bool
	Now   func() time.Time
	Log   *slog.Logger

	slots sync.Map // handler name -> *slot
}

// slot is this process's copy of one record.
type slot struct {
	updating sync.Mutex // spares this process conflicts with itself

	mu     sync.Mutex
	record Record
	// base is the stored text that the copy began as. While that stands, the copy is it plus what could not be saved.
	base   string
	warned fault.Cause
}

// ObjectName returns the name of a handler's ConfigMap.
func ObjectName(handler string) string { return "epilog-" + handler }

// key keeps apart installations that share a namespace, whose sweeps are not each other's.
func (k *Keeper) key() string {
	mode := "observe"
	if k.Apply {
		mode = "apply"
	}
	if k.Scope.All {
		return mode + ".all"
	}
	return fmt.Sprintf("%s.%.4x", mode, sha256.Sum256([]byte(k.Scope.String())))
}

func (k *Keeper) slot(handler string) *slot {
	s, _ := k.slots.LoadOrStore(handler, &slot{})
	return s.(*slot)
}

// Last returns the record as it was last read or written, without a request.
func (k *Keeper) Last(handler string) Record {
	s := k.slot(handler)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record.clone()
}

// Load returns the handler's current record.
func (k *Keeper) Load(ctx context.Context, handler string) Record {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stored, err := k.Shelf.Read(ctx, ObjectName(handler))
	if err != nil {
		return k.Last(handler)
	}
	record, _ := k.current(handler, stored)
	return record
}

// Update changes the handler's record and returns it. change may be called again, with a newer record.
func (k *Keeper) Update(ctx context.Context, handler string, change func(*Record)) Record {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	s := k.slot(handler)
	s.updating.Lock()
	defer s.updating.Unlock()

	var record Record
	var saved string
	err := k.Shelf.Update(ctx, ObjectName(handler), k.Apply, func(stored *corev1.ConfigMap) (changed bool, err error) {
		if record, err = k.current(handler, stored); err != nil {
			return false, err
		}
		saved = stored.Data[k.key()]
		before := record.clone()
		if change(&record); reflect.DeepEqual(record, before) {
			return false, nil
		}
		record.Format, record.Updated = Format, k.Now()
		err = k.put(stored, record)
		saved = stored.Data[k.key()]
		return true, err
	})
	if err != nil {
		record = k.Last(handler)
		change(&record)
		record.Updated = k.Now()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.record = record.clone()
	if err == nil {
		s.base = saved
	}
	if cause := fault.CauseOf(err); cause != s.warned {
		if s.warned = cause; err != nil && (k.Apply || cause.Transient()) {
			k.Log.Warn("cannot store state, so backoff and a sweep's place will not outlive this process",
				"handler", handler, "namespace", k.Shelf.Namespace, "error", err.Error())
		}
	}
	return record
}

// current returns the stored record, with this process's unsaved changes if they were made to that very record.
func (k *Keeper) current(handler string, stored *corev1.ConfigMap) (Record, error) {
	record, err := decode(stored.Data[k.key()])
	s := k.slot(handler)
	s.mu.Lock()
	defer s.mu.Unlock()
	if text := stored.Data[k.key()]; err == nil && text != s.base {
		s.record, s.base = record, text
	}
	return s.record.clone(), err
}

// decode takes a damaged record for none, and leaves a later release's alone.
func decode(text string) (Record, error) {
	var record Record
	err := json.Unmarshal([]byte(text), &record)
	switch {
	case record.Format > Format:
		return Record{}, fault.New(fault.Invalid, "the state has format %d, and this release knows only %d", record.Format, Format)
	case err != nil:
		return Record{}, nil
	default:
		return record, nil
	}
}

func (k *Keeper) put(stored *corev1.ConfigMap, record Record) error {
	text, err := json.Marshal(record, json.Deterministic(true), object.JSON)
	maps.DeleteFunc(stored.Data, func(_, other string) bool {
		old, err := decode(other)
		return err == nil && old.Format == Format && record.Updated.Sub(old.Updated) > abandonedAfter
	})
	stored.Data[k.key()] = string(text)
	return err
}
