package limits

import (
	"io"
	"strings"
	"testing"
)

func TestPolicyRefuses(t *testing.T) {
	t.Parallel()
	const labels = "rules:\n- keepFor: 1d\n  match:\n    labels: "
	for name, bad := range map[string]refusal{
		"an endless line":    {endless("default: ", "7"), "over the limit of 1 MiB", 64},
		"endless rules":      {endless("rules:\n", "- keepFor: 1d\n"), "over the limit of 1 MiB", 128},
		"deep nesting":       {text("rules: " + strings.Repeat("[", 100_000)), "max depth of 10000", 64},
		"aliases of aliases": {text("rules:\n- name:\n    " + strings.ReplaceAll(aliasLadder(30), "\n", "\n    ")), "must be a single value", 64},
		"many labels":        {io.MultiReader(text(labels+"{"), numbered("a%d: b,", 90_000), text("}")), "over the limit of 100 labels", 128},
		"one label repeated": {text(labels + "{" + strings.Repeat("a,", 100_000) + "}"), "over the limit of 100 labels", 128},
		"labels in a label":  {text(labels + "{a: {" + strings.Repeat("a,", 100_000) + "}}"), "must give each label once", 128},
		"a huge selector":    {text(labels + "a in (" + strings.Repeat("-,", 400_000) + "b)"), "over the limit of 16 KiB", 64},
	} {
		t.Run(name, func(t *testing.T) { bad.check(t, "sweep", "-f", "never-read.json", "--policy", "/dev/stdin") })
	}
}
