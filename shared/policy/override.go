package policy

import (
	"fmt"
	"strings"
	"time"

	"github.com/epilog-k8s/epilog/shared/object"
)

// RetentionKey is the label or annotation with which a Workload or Namespace overrides the rules.
const RetentionKey = "epilog.dev/retention"

// ParseRetention reads a duration or "forever".
func ParseRetention(text string) (time.Duration, error) {
	if strings.EqualFold(strings.TrimSpace(text), "forever") {
		return Forever, nil
	}
	return ParseDuration(text)
}

// Override returns the object's own retention, if it has one. Of a label and an annotation, the longer wins.
func Override(head *object.Head) (retention time.Duration, set bool, err error) {
	for _, marks := range []map[string]string{head.Annotations, head.Labels} {
		text, marked := marks[RetentionKey]
		if !marked {
			continue
		}
		parsed, err := ParseRetention(text)
		if err != nil {
			return Forever, true, fmt.Errorf("%s on %s: %w", RetentionKey, head.Ref(), err)
		}
		retention, set = max(retention, parsed), true
	}
	return retention, set, nil
}
