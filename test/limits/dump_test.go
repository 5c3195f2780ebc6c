package limits

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/test/fixture"
)

func aliasLadder(rungs int) string {
	ladder := "a0: &a0 [x,x,x,x,x,x,x,x,x]\n"
	for i := 1; i < rungs; i++ {
		ladder += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return ladder
}

func badDumps(t *testing.T) map[string]refusal {
	return map[string]refusal{
		"an endless JSON string":   {endless(podStart+`,"uid":"`, "x"), tooLarge, 160},
		"endless JSON members":     {endless("{", `"a":0,`), tooLarge, 160},
		"endless nesting in JSON":  {endless(`{"a":`, "["), tooDeep, 64},
		"tiny JSON values":         {text(podOfOwners(5_000_000)), tooManyValues, 160},
		"an endless YAML line":     {endless("a: ", "x"), tooLarge, 96},
		"an endless YAML scalar":   {endless("a: |\n", "  "+filler(80)+"\n"), tooLarge, 160},
		"endless blank lines":      {endless("", "\n"), tooManyValues, 64},
		"deep YAML":                {text("a: " + strings.Repeat("[", 100_000)), "max depth of 10000", 64},
		"tiny YAML values":         {text("a: [" + strings.Repeat("a,", 7*mib) + "]"), tooManyValues, 96},
		"aliases of aliases":       {text(aliasLadder(30)), "aliases expanded, one record is " + tooManyValues, 64},
		"aliases of a binary":      {text("a: &a !!binary " + filler(mib) + "\nb: [" + strings.Repeat("*a,", 4000) + "]"), "aliases expanded, one record is " + tooLarge, 64},
		"a gzip bomb of one line":  {bomb(t, "\x00"), tooLarge, 96},
		"a gzip bomb of many pods": {bomb(t, podStart+`},"pad":"`+filler(mib)+`"}`), gzipBomb, 64},
	}
}

func TestSweepRefuses(t *testing.T) {
	t.Parallel()
	dumps := badDumps(t)
	dumps["endless empty lists"] = refusal{endless("", "[]\n"), "over the limit of 1,000,000 objects", 64}
	dumps["endless empty documents"] = refusal{endless("", "---\n"), tooLarge, 64}
	dumps["endless pods"] = refusal{numbered(heavyPod(), forever), outOfMemory, 1600}
	for name, bad := range dumps {
		t.Run(name, func(t *testing.T) { bad.check(t, "sweep", "-f", "-") })
	}
}

func TestExplainRefuses(t *testing.T) {
	t.Parallel()
	for name, bad := range badDumps(t) {
		t.Run(name, func(t *testing.T) { bad.check(t, "explain", "pod/p", "-n", "a", "-f", "-") })
	}
}

func TestDumpsWithinTheLimits(t *testing.T) {
	t.Parallel()
	workload := string(fixture.JSON(fixture.Workload("job-%06[1]d").For(fixture.Job("%06[1]d")).Reserved().Finished("Succeeded")))
	longName := string(fixture.JSON(fixture.Workload(filler(mib)).Finished("Succeeded")))
	for name, tc := range map[string]struct {
		input  io.Reader
		says   string
		capMiB int
	}{
		"20,000 Workloads":           {numbered(workload, 20_000), "20000 planned", 80},
		"one long name among many":   {io.MultiReader(text(longName), numbered(workload, 1000)), "1001 planned", 80},
		"the most values in JSON":    {text(podOfOwners(249_000)), "nothing to do", 160},
		"the most values in YAML":    {text("---\n" + podStart + `}, "a": [` + strings.Repeat("a,", 499_000) + "]}"), "nothing to do", 400},
		"the largest scalar in YAML": {text("---\n" + podStart + `}, "a": ` + filler(15*mib) + "}"), "nothing to do", 300},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output := start(t, tc.input, "sweep", "-f", "-", "--retention", "0s").end(0, tc.capMiB)
			assert.Contains(t, output[max(len(output)-1000, 0):], tc.says)
		})
	}
}
