package chart

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// For triage K_SINK is where work goes, so the user's sink would swallow it all.
func TestOnlyTriageLacksTheSink(t *testing.T) {
	hasSink := map[string]bool{}
	for _, obj := range render(t, "epilog", "sink=http://audit.example.com,handlers={workloadgc}") {
		if obj.GetKind() == "Service" {
			hasSink[obj.GetName()] = strings.Contains(fmt.Sprint(obj.Object), "K_SINK")
		}
	}
	assert.Equal(t, map[string]bool{"triage": false, "workloadgc": true}, hasSink)
}
