package chart

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// commandsIn returns the lines of Helm's notes that are commands and hold the text.
func commandsIn(t *testing.T, notes, text string) string {
	t.Helper()
	commands := regexp.MustCompile(`(?m)^  .*(`+text+`).*$`).FindAllString(notes, -1)
	require.NotEmpty(t, commands, notes)
	return strings.Join(commands, "\n")
}

// documented returns the block of commands in docs/install.md that holds the text.
func documented(t *testing.T, text string) string {
	t.Helper()
	for _, block := range strings.Split(readFile(t, filepath.Join(controlplane.Root(), "docs", "install.md")), "```") {
		if commands, isShell := strings.CutPrefix(block, "sh\n"); isShell && strings.Contains(commands, text) {
			return commands
		}
	}
	require.FailNow(t, "not documented", text)
	return ""
}

// Kueue's own chart is installed here, and its controller never starts.
func TestExemptingTheNamespaceFromKueue(t *testing.T) {
	cluster := startCluster(t, controlplane.NoKueue)
	serveKnativeKinds(t, cluster)
	s := newShell(t, cluster)
	module, err := run(t, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kueue")
	require.NoError(t, err)
	kueueChart := filepath.Join(strings.TrimSpace(string(module)), "charts", "kueue")

	release := func(namespace string) (notes string, keptUp []string) {
		notes = s.run("helm upgrade --install epilog config/chart --create-namespace -n " + namespace +
			" --set apply=true,handlers={workloadgc},knative.triageMinScale=0")
		return notes, s.installed(namespace).keptUp(t)
	}
	start := func(namespace string) error {
		_, err := s.try("kubectl run p --image i --dry-run=server -n " + namespace + ` --overrides '{"spec":{"serviceAccountName":"triage"}}'` +
			"\nkubectl create deployment d --image i --dry-run=server -n " + namespace)
		return err
	}
	assertCovered := func(namespace string) (notes string) {
		notes, keptUp := release(namespace)
		assert.Equal(t, []string{"workloadgc", "triage"}, keptUp)
		eventually(t, func(c *assert.CollectT) { assert.ErrorContains(c, start(namespace), "failed calling webhook") })
		return notes
	}
	assertExempt := func(namespace string) {
		notes, keptUp := release(namespace)
		assert.Empty(t, keptUp)
		assert.NotContains(t, notes, "Kueue")
		eventually(t, func(c *assert.CollectT) { assert.NoError(c, start(namespace)) })
	}

	notes, keptUp := release("epilog")
	assert.Contains(t, notes, "were not found")
	assert.Len(t, keptUp, 2)
	assert.Contains(t, s.run("config/exempt-from-kueue.sh epilog"), "none of Kueue's webhooks")
	s.run("helm install kueue '" + kueueChart + "' -n kueue-system --create-namespace")

	// By the documented values for Kueue's chart.
	assertCovered("epilog")
	s.run(strings.ReplaceAll(documented(t, "helm upgrade kueue"), `"$KUEUE_CHART"`, "'"+kueueChart+"'"))
	assertExempt("epilog")

	// By the patch in the notes.
	s.run(commandsIn(t, assertCovered("noted"), "kubectl patch"))
	assertExempt("noted")

	// By the script, which keeps the other exemptions.
	assertCovered("scripted")
	const script, webhooks = "config/exempt-from-kueue.sh scripted", "kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations -o yaml"
	s.run(script)
	once := s.run(webhooks)
	s.run(script)
	assert.Equal(t, once, s.run(webhooks))
	for _, namespace := range []string{"scripted", "noted", "epilog"} {
		assertExempt(namespace)
	}

	// By a selector that takes only labelled namespaces, and then by the script on top of that.
	for kind, prefix := range map[string]string{"mutating": "m", "validating": "v"} {
		selector := "namespaceSelector: {$patch: replace, matchLabels: {batch: queued}}"
		s.run("kubectl patch " + kind + "webhookconfiguration kueue-" + kind + "-webhook-configuration --patch " +
			"'webhooks: [{name: " + prefix + "pod.kb.io, " + selector + "}, {name: " + prefix + "deployment.kb.io, " + selector + "}]'")
	}
	assertExempt("labelled")
	s.run("kubectl label namespace labelled batch=queued")
	assertCovered("labelled")
	s.run("config/exempt-from-kueue.sh labelled")
	assertExempt("labelled")
}
