package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
)

// trace is a history for a person to read. A nil one records nothing.
type trace struct {
	began  time.Time
	lines  []line
	actor  string
	closed bool
}

type line struct {
	about object.Ref
	text  string
}

func (t *trace) note(about object.Ref, format string, args ...any) {
	if t != nil && !t.closed {
		t.lines = append(t.lines, line{about, fmt.Sprintf("%7.1fs  ", time.Since(t.began).Seconds()) + fmt.Sprintf(format, args...)})
	}
}

// attribute names who makes the changes that follow.
func (t *trace) attribute(actor string) {
	if t != nil {
		t.actor = actor
	}
}

func (t *trace) close() {
	if t != nil {
		t.closed = true
	}
}

func (t *trace) changed(how handler.EventType, obj object.Object) {
	if t == nil {
		return
	}
	now := describe(obj)
	if how == handler.Deleted {
		now = obj.Header().Ref().String() + " is gone"
	}
	if t.actor == "" {
		t.note(obj.Header().Ref(), "    %s", now)
	} else {
		t.note(obj.Header().Ref(), "* %s: %s", t.actor, now)
	}
}

// about returns the last lines that concern the object's app, or everyone.
func (t *trace) about(obj object.Object, last int) string {
	head := obj.Header()
	var texts []string
	for _, l := range t.lines {
		switch {
		case l.about.Namespace != "" && l.about.Namespace != head.Namespace:
		case l.about.Namespace == "" || l.about.Name == "" || strings.Contains(l.about.Name, head.Labels[appLabel]):
			texts = append(texts, l.text)
		}
	}
	return strings.Join(texts[max(len(texts)-last, 0):], "\n")
}

func describe(obj object.Object) string {
	head := obj.Header()
	words := []string{head.Ref().String(), string(head.UID) + "@" + head.ResourceVersion}
	say := func(applies bool, word string) {
		if applies {
			words = append(words, word)
		}
	}
	var conditions object.Conditions
	switch obj := obj.(type) {
	case *object.Pod:
		say(true, string(obj.Status.Phase))
		say(len(obj.Spec.Gates) > 0, "gated")
		say(stopsGroup(obj), "unretriable")
	case *object.Workload:
		conditions = obj.Status.Conditions
		say(obj.Deactivated(), "deactivated")
		say(obj.Status.ClusterName != "", "remote")
		say(replaces(obj) != "", "replaces="+replaces(obj))
	case *object.Job:
		conditions = obj.Status.Conditions
	}
	for _, c := range conditions {
		say(c.Status == "True", strings.Join(slices.Compact([]string{c.Type, c.Reason}), ":"))
	}
	say(head.Deleting(), "deleting")
	say(onHold(obj), "on hold")
	for _, owner := range head.Owners {
		say(true, "owner="+string(owner.UID))
	}
	for _, finalizer := range head.Finalizers {
		say(true, "+"+finalizer[strings.Index(finalizer, "/")+1:])
	}
	return strings.Join(words, " ")
}
